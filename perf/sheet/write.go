package sheet

import (
	"bytes"
	"encoding/csv"
	"os"
	"slices"
	"strconv"
	"strings"
)

// Write writes rows as CSV. A cell that a spreadsheet would run as a formula gets a leading apostrophe.
func Write(path string, rows [][]string) error {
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
