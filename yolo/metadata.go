package yolo

import (
	"fmt"
	"image"
	"regexp"
	"strconv"
	"strings"
)

// MetadataParam is the config parameter in which Ultralytics keeps a model's metadata.
const MetadataParam = "metadata"

// The models of the fast path, named after the plain one, and their tensors.
const (
	DetectSuffix      = "_detect"      // takes IMAGE
	ImageSuffix       = "_image"       // takes FILE
	PostprocessSuffix = "_postprocess" // its metadata holds the labels

	ImageInput   = "IMAGE"  // UINT8 [height, width, 3]: letterboxed RGB
	FileInput    = "FILE"   // BYTES [1]: a JPEG or PNG file
	ConfInput    = "CONF"   // FP32 [1], optional
	IoUInput     = "IOU"    // FP32 [1], optional
	BoxesOutput  = "BOXES"  // FP32 [n, 6], in the pixels of IMAGE or FILE
	LabelsOutput = "LABELS" // BYTES [n]
)

// Metadata is what Ultralytics records in an export. Fields it lacks are zero.
type Metadata struct {
	Task   string
	Names  []string // by class
	Size   image.Point
	Stride int
}

// maxClasses is far above any real model, and bounds what a stray index can allocate.
const maxClasses = 1 << 16

// Ultralytics writes Python literals. These patterns read the few that matter, and evaluate nothing.
const (
	quoted = `'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"`
	colon  = `['"]\s*:\s*`
)

var (
	taskPattern   = regexp.MustCompile(`['"]task` + colon + `['"](\w+)`)
	stridePattern = regexp.MustCompile(`['"]stride` + colon + `['"]?(\d{1,4})\b`)
	sizePattern   = regexp.MustCompile(`['"]imgsz` + colon + `['"]?[\[(]\s*(\d{1,5})\s*,\s*(\d{1,5})\b`)
	namesPattern  = regexp.MustCompile(`['"]names` + colon + `(` + quoted + `|\{(?:` + quoted + `|[^}'"])*\}|\[(?:` + quoted + `|[^]'"])*\])`)
	quotedPattern = regexp.MustCompile(quoted)
	namePattern   = regexp.MustCompile(`(\d+)['"]?\s*:\s*(` + quoted + `)`)
)

// ParseMetadata reads a Python dict, whose values may be literals or strings that hold them.
func ParseMetadata(dict string) (m Metadata) {
	if match := namesPattern.FindStringSubmatch(dict); match != nil {
		names := match[1]
		if names[0] == '"' || names[0] == '\'' {
			names = unquote(names)
		}
		if strings.HasPrefix(names, "[") { // YOLOv5 once wrote a list
			for _, name := range quotedPattern.FindAllString(names, maxClasses) {
				m.Names = append(m.Names, unquote(name))
			}
			names = ""
		}
		for _, entry := range namePattern.FindAllStringSubmatch(names, -1) {
			if class, err := strconv.Atoi(entry[1]); err == nil && class < maxClasses {
				m.Names = append(m.Names, make([]string, max(0, class+1-len(m.Names)))...)
				m.Names[class] = unquote(entry[2])
			}
		}
		dict = strings.Replace(dict, match[0], "", 1)
	}
	if match := taskPattern.FindStringSubmatch(dict); match != nil {
		m.Task = match[1]
	}
	if match := stridePattern.FindStringSubmatch(dict); match != nil {
		m.Stride, _ = strconv.Atoi(match[1])
	}
	if match := sizePattern.FindStringSubmatch(dict); match != nil {
		m.Size.Y, _ = strconv.Atoi(match[1])
		m.Size.X, _ = strconv.Atoi(match[2])
	}
	return m
}

// MetadataOf reads the metadata entries of an ONNX export.
func MetadataOf(entries map[string]string) Metadata {
	return ParseMetadata(fmt.Sprintf(`{'names': %q, 'task': %q, 'stride': %q, 'imgsz': %q}`, entries["names"], entries["task"], entries["stride"], entries["imgsz"]))
}

// String returns a Python dict of plain literals, which is safe to evaluate.
func (m Metadata) String() string {
	names := make([]string, len(m.Names))
	for class, name := range m.Names {
		names[class] = fmt.Sprintf("%d: %q", class, name)
	}
	return fmt.Sprintf(`{"task": %q, "stride": %d, "batch": 1, "imgsz": [%d, %d], "names": {%s}}`, m.Task, m.Stride, m.Size.Y, m.Size.X, strings.Join(names, ", "))
}

// Check refuses a model whose metadata says that it is not a detector.
func (m Metadata) Check() error {
	if m.Task != "" && m.Task != "detect" {
		return fmt.Errorf("its task is %q", m.Task)
	}
	return nil
}

// Label returns a class's name, or its number if it has none.
func (m Metadata) Label(class int) string {
	if class >= 0 && class < len(m.Names) && m.Names[class] != "" {
		return m.Names[class]
	}
	return strconv.Itoa(class)
}

func unquote(literal string) string {
	var text strings.Builder
	for rest := literal[1 : len(literal)-1]; rest != ""; {
		r, _, tail, err := strconv.UnquoteChar(rest, literal[0])
		if err != nil { // an escape that only Python has, such as \' between double quotes
			rest = rest[1:]
			continue
		}
		text.WriteRune(r)
		rest = tail
	}
	return text.String()
}
