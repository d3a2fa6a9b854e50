// Package textfile reads text files as editors really save them, and writes CSV in which text stays text.
package textfile

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// MaxSize is the longest file that is read, in bytes.
const MaxSize = 1 << 30

// Read returns a file of UTF-8, or of UTF-16 with a byte-order mark, as UTF-8 with \n line ends and no mark.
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
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), MaxSize+1))
	switch {
	case err != nil:
		return nil, err
	case len(text) > MaxSize:
		return nil, tooLong
	case bytes.IndexByte(text, 0) >= 0:
		return nil, fmt.Errorf("%s is not text: save it as UTF-8", path)
	}
	return bytes.ReplaceAll(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")), []byte("\r"), []byte("\n")), nil
}

// WriteCSV writes rows. A cell that a spreadsheet would run as a formula gets a leading apostrophe.
func WriteCSV(path string, rows [][]string) error {
	var text bytes.Buffer
	w := csv.NewWriter(&text)
	for _, row := range rows {
		row = slices.Clone(row)
		for i, cell := range row {
			if _, err := strconv.ParseFloat(cell, 64); err != nil && strings.IndexAny(strings.TrimSpace(cell), "=+-@") == 0 {
				row[i] = "'" + cell
			}
		}
		_ = w.Write(row) // a buffer takes everything
	}
	w.Flush()
	return os.WriteFile(path, text.Bytes(), 0o666)
}
