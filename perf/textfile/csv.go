package textfile

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A CSV is a table whose cells are trimmed, without its blank rows.
type CSV struct {
	Path   string
	Header []string
	Rows   []Row
	// decimalComma is set where semicolons separate the cells.
	decimalComma bool
}

// A Row has one cell for each column of the header.
type Row struct {
	Line  int
	Cells []string
}

// ReadCSV reads a table that has a header, separated by commas, semicolons or tabs.
func ReadCSV(path string) (*CSV, error) {
	text, err := Read(path)
	if err != nil {
		return nil, err
	}
	return ParseCSV(path, text)
}

// ParseCSV is ReadCSV for text that Read returned.
func ParseCSV(path string, text []byte) (*CSV, error) {
	r := csv.NewReader(bytes.NewReader(text))
	r.FieldsPerRecord = -1
	first, _, _ := bytes.Cut(bytes.TrimSpace(text), []byte("\n"))
	for _, separator := range ";\t" {
		if bytes.Count(first, []byte{byte(separator)}) > bytes.Count(first, []byte{byte(r.Comma)}) {
			r.Comma = separator
		}
	}
	r.TrimLeadingSpace = r.Comma != '\t'
	table := &CSV{Path: path, decimalComma: r.Comma == ';'}
	for {
		cells, err := r.Read()
		switch {
		case errors.Is(err, io.EOF) && table.Header == nil:
			return nil, fmt.Errorf("%s is empty", path)
		case errors.Is(err, io.EOF):
			return table, nil
		case err != nil:
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		line, _ := r.FieldPos(0)
		filled := 0
		for i := range cells {
			if cells[i] = strings.TrimSpace(cells[i]); cells[i] != "" {
				filled = i + 1
			}
		}
		switch {
		case filled == 0, table.Header == nil && strings.HasPrefix(cells[0], "sep="):
		case table.Header == nil:
			table.Header = cells[:filled]
		case filled > len(table.Header) || len(cells) < len(table.Header):
			return nil, fmt.Errorf("%s, line %d: %d cells under a header of %d", path, line, len(cells), len(table.Header))
		default:
			table.Rows = append(table.Rows, Row{line, cells[:len(table.Header)]})
		}
	}
}

// Column returns the index of the column with that name, in any case, or -1.
func (c *CSV) Column(name string) int {
	return slices.IndexFunc(c.Header, func(title string) bool { return strings.EqualFold(title, name) })
}

var grouped = regexp.MustCompile(`^-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?$`)

// Number returns a cell's finite value, or an error that says where it is.
func (c *CSV) Number(row Row, column int) (float64, error) {
	text := row.Cells[column]
	if !c.decimalComma && grouped.MatchString(text) {
		text = strings.ReplaceAll(text, ",", "")
	}
	v, err := strconv.ParseFloat(strings.Replace(text, ",", ".", 1), 64)
	if err != nil || math.IsNaN(v) || math.IsInf(v, 0) {
		return 0, fmt.Errorf("%s, line %d: %s is %.40q, which is not a number", c.Path, row.Line, c.Header[column], row.Cells[column])
	}
	return v, nil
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
