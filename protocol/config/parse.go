// Package config reads, completes, validates and prints model configurations.
package config

import (
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"google.golang.org/protobuf/encoding/prototext"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// FileName is the name of the config in a model's folder.
const FileName = "config.pbtxt"

// ReadText reads a text file as editors save it, with or without a byte-order mark.
func ReadText(path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return data, err
}

// Read parses a config file. A syntax error gives the file, line and column.
func Read(path string) (*pb.ModelConfig, error) {
	text, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	c := &pb.ModelConfig{}
	if err := prototext.Unmarshal(text, c); err != nil {
		return nil, protocol.InvalidArgument.Errorf("%s:%s", path, position.ReplaceAllString(err.Error(), "$1:$2: "))
	}
	return c, nil
}

var position = regexp.MustCompile(`^proto:.*?\(line (\d+):(\d+)\):\s*`)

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
