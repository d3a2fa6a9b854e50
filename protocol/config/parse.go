// Package config reads, completes, validates and prints model configurations.
package config

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/neso/neso/internal/textfile"
	"github.com/neso/neso/protocol/pb"
)

// FileName is the name of the config in a model's folder.
const FileName = "config.pbtxt"

// Read parses a config file. Each mistake in its syntax is a *Problem with the file and line.
func Read(path string) (*pb.ModelConfig, error) {
	f, err := Open(path)
	if err != nil {
		return nil, err
	}
	return f.Config, nil
}

// A File is a config, and where each of its fields was written.
type File struct {
	Config *pb.ModelConfig
	Path   string
	lines  map[string]int // by Problem.Field
}

// maxFileSize is far above any real config, and below most files mistaken for one.
const maxFileSize = 4 << 20

// Open is Read for a caller that has problems to locate. If the only mistakes are
// unknown names, it returns the rest of the config beside them.
func Open(path string) (*File, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > maxFileSize {
		return nil, &Problem{File: path, Text: fmt.Sprintf("%d bytes is too large for a config; the limit is %d", info.Size(), maxFileSize)}
	}
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parse(path, string(text))
}

// To the parser, only \n ends a comment.
var lineEnds = strings.NewReplacer("\r\n", "\n", "\r", "\n")

var position = regexp.MustCompile(`(?s)^proto:.*?\(line (\d+):\d+\):\s*(.*)`)

func parse(path, text string) (*File, error) {
	f := &File{Config: &pb.ModelConfig{}, Path: path}
	o := newOutline(lineEnds.Replace(text))
	o.message(f.Config.ProtoReflect().Descriptor(), "")
	f.lines = o.lines
	if err := prototext.Unmarshal(o.repaired(), f.Config); err != nil {
		problem := &Problem{Line: o.line, Text: "the file ends too soon; close every { and ["}
		if match := position.FindStringSubmatch(err.Error()); match != nil {
			problem.Line, _ = strconv.Atoi(match[1])
			problem.Text = match[2] + `; write fields as in name: "text", dims: [1, 2] and input { … }`
		}
		return nil, f.Locate(errors.Join(append(o.problems, problem)...))
	}
	return f, f.Locate(errors.Join(o.problems...))
}

// Locate gives each problem in err this file, and the line of its field or of the nearest one around it.
func (f *File) Locate(err error) error {
	var located []error
	for _, p := range Problems(err) {
		p.File = cmp.Or(p.File, f.Path)
		for field := p.Field; p.Line == 0 && field != ""; field = field[:max(0, strings.LastIndexAny(field, ".["))] {
			p.Line = f.lines[field]
		}
		located = append(located, p)
	}
	return errors.Join(located...)
}

// Param returns one of the config's parameters, or "".
func Param(c *pb.ModelConfig, key string) string {
	return strings.TrimSpace(c.GetParameters()[key].GetStringValue())
}

// IntParam returns a parameter that is a whole number of 0 or more, or fallback if it is absent.
func IntParam(c *pb.ModelConfig, key string, fallback int) (int, error) {
	text := Param(c, key)
	if text == "" {
		return fallback, nil
	}
	n, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("parameter %s must be a whole number of 0 or more, got %q", key, text)
	}
	return int(n), nil
}
