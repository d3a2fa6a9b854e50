// Package textfile reads text files as people's editors save them.
package textfile

import (
	"bytes"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Read returns a file's text with no byte-order mark and with "\n" for each line ending.
// A file whose mark says UTF-16 is turned into UTF-8.
func Read(path string) ([]byte, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), text)
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), err
}

// Lines returns the lines of Read's text, without their endings.
func Lines(path string) (lines []string, err error) {
	text, err := Read(path)
	for line := range strings.Lines(string(text)) {
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	return lines, err
}
