// Package textfile reads text and CSV files as editors and spreadsheets really
// save them, and writes CSV in which text stays text.
package textfile

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the longest file that is read, in bytes.
const MaxSize = 1 << 30

// Read returns a file as UTF-8 with \n line ends and no byte-order mark. It may be
// UTF-8, UTF-16 with a byte-order mark, or failing those Windows-1252.
func Read(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	tooLong := fmt.Errorf("%s is longer than %d MiB", path, MaxSize>>20)
	if info, err := file.Stat(); err == nil && info.Size() > MaxSize {
		return nil, tooLong
	}
	raw, err := io.ReadAll(io.LimitReader(file, MaxSize+1))
	if err != nil {
		return nil, err
	}
	if len(raw) > MaxSize {
		return nil, tooLong
	}
	var unmarked transform.Transformer = transform.Nop
	if !utf8.Valid(raw) {
		unmarked = charmap.Windows1252.NewDecoder()
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(unmarked), raw)
	if err != nil || bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s is not text: save it as UTF-8", path)
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), nil
}
