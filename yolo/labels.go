package yolo

import (
	"errors"
	"fmt"
	"image"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"go.yaml.in/yaml/v3"
)

// ParseLabels is ParseFile for a file that must name at least one class.
func ParseLabels(path string, text []byte) ([]string, error) {
	m, err := ParseFile(path, text)
	if err == nil && len(m.Names) == 0 {
		err = fmt.Errorf("%s names no classes", path)
	}
	return m.Names, err
}

// ParseFile reads Ultralytics' data.yaml or metadata.yaml, or else a label a line.
func ParseFile(path string, text []byte) (m Metadata, err error) {
	switch ext := strings.ToLower(filepath.Ext(path)); {
	case !utf8.Valid(text) || slices.Contains(text, 0):
		err = errors.New("it is not UTF-8 text; save it again as UTF-8")
	case ext == ".yaml" || ext == ".yml":
		m, err = parseYAML(text)
	default:
		m.Names, err = parseLines(string(text))
	}
	if len(m.Names) > maxClasses {
		err = fmt.Errorf("it names more than %d classes", maxClasses)
	}
	if err != nil {
		return Metadata{}, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func parseLines(text string) (names []string, err error) {
	text = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(text)
	for line := range strings.Lines(strings.TrimRight(text, " \t\n\x1a")) {
		if names = append(names, strings.TrimSpace(line)); names[len(names)-1] == "" {
			return nil, fmt.Errorf("line %d is empty: remove it, or name that class", len(names))
		}
	}
	return names, nil
}

func parseYAML(text []byte) (Metadata, error) {
	var file struct {
		Task   string
		Stride uint16
		Size   [2]uint16 `yaml:"imgsz"`
		Names  yaml.Node
	}
	if err := yaml.Unmarshal(text, &file); err != nil {
		return Metadata{}, err
	}
	m := Metadata{Task: file.Task, Stride: int(file.Stride), Size: image.Pt(int(file.Size[1]), int(file.Size[0]))}
	if file.Names.Kind != yaml.MappingNode {
		err := file.Names.Decode(&m.Names)
		return m, err
	}
	var byClass map[uint16]string
	if err := file.Names.Decode(&byClass); err != nil || len(byClass) == 0 {
		return m, err
	}
	m.Names = make([]string, int(slices.Max(slices.Collect(maps.Keys(byClass))))+1)
	for class, name := range byClass {
		m.Names[class] = name
	}
	return m, nil
}
