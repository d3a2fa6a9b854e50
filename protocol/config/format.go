package config

import (
	"fmt"
	"slices"
	"strings"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/neso/neso/protocol/pb"
)

// Format returns c as a config.pbtxt for people to read and edit.
// Unlike prototext's output, it is stable and keeps short messages on one line.
func Format(c *pb.ModelConfig) string {
	return strings.Join(formatFields(c.ProtoReflect()), "\n") + "\n"
}

func formatFields(m protoreflect.Message) (entries []string) {
	fields := m.Descriptor().Fields()
	for i := range fields.Len() {
		f := fields.Get(i)
		if !m.Has(f) {
			continue
		}
		var items []string
		switch v := m.Get(f); {
		case f.IsMap():
			for key, value := range v.Map().Range {
				items = append(items, braces([]string{formatField("key", f.MapKey(), key.Value()), formatField("value", f.MapValue(), value)}))
			}
			slices.Sort(items)
		case f.IsList():
			for j := range v.List().Len() {
				items = append(items, formatValue(f, v.List().Get(j)))
			}
		default:
			entries = append(entries, formatField(string(f.Name()), f, v))
			continue
		}
		if f.Message() == nil {
			entries = append(entries, fmt.Sprintf("%s: [%s]", f.Name(), strings.Join(items, ", ")))
			continue
		}
		for _, item := range items {
			entries = append(entries, fmt.Sprintf("%s %s", f.Name(), item))
		}
	}
	return entries
}

func formatField(name string, f protoreflect.FieldDescriptor, v protoreflect.Value) string {
	if f.Message() != nil {
		return name + " " + formatValue(f, v)
	}
	return name + ": " + formatValue(f, v)
}

func formatValue(f protoreflect.FieldDescriptor, v protoreflect.Value) string {
	switch {
	case f.Message() != nil:
		return braces(formatFields(v.Message()))
	case f.Kind() == protoreflect.StringKind:
		return fmt.Sprintf("%q", v.String())
	case f.Enum() != nil && f.Enum().Values().ByNumber(v.Enum()) != nil:
		return string(f.Enum().Values().ByNumber(v.Enum()).Name())
	}
	return v.String()
}

func braces(entries []string) string {
	const width = 90
	if line := strings.Join(entries, " "); len(line) <= width && !strings.Contains(line, "\n") {
		return strings.Join(slices.Concat([]string{"{"}, entries, []string{"}"}), " ")
	}
	return "{\n  " + strings.ReplaceAll(strings.Join(entries, "\n"), "\n", "\n  ") + "\n}"
}
