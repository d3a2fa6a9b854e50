// Package textfile reads text files as people's editors save them.
package textfile

import (
	"bytes"
	"fmt"
	"iter"
	"os"
	"strings"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the longest file that is read, in bytes.
const MaxSize = 1 << 30

// Read returns a file's text with no byte-order mark and with "\n" for each line ending.
// A file whose mark says UTF-16 is turned into UTF-8.
func Read(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > MaxSize {
		return nil, fmt.Errorf("%s is longer than %d MiB", path, MaxSize>>20)
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	text, _, err = transform.Bytes(unicode.BOMOverride(encoding.Nop.NewDecoder()), text)
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s is not text: save it as UTF-8", path)
	}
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

// Entries returns the trimmed lines that are neither blank nor a # comment, each with its number.
func Entries(lines []string) iter.Seq2[int, string] {
	return func(yield func(int, string) bool) {
		for i, line := range lines {
			if entry := strings.TrimSpace(line); entry != "" && entry[0] != '#' && !yield(i+1, entry) {
				return
			}
		}
	}
}
