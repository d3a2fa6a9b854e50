// Package textfile reads text files as editors really save them, and writes CSV in which text stays text.
package textfile

import (
	"bytes"
	"encoding/csv"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/neso/neso/protocol/textfile"
)

// MaxSize is the longest file that is read, in bytes.
const MaxSize = 1 << 30

// Read is the protocol package's textfile.Read, for a file that may be huge or not text at all.
func Read(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && info.Size() > MaxSize {
		return nil, fmt.Errorf("%s is longer than %d MiB", path, MaxSize>>20)
	}
	text, err := textfile.Read(path)
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s is not text: save it as UTF-8", path)
	}
	return text, err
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
