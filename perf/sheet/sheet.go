// Package sheet reads CSV files of results, also after a spreadsheet has saved them.
package sheet

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// A Table is the rows under a header. Column names match in any case.
type Table struct {
	Header  []string
	Rows    []Row
	columns map[string]int
	// decimalComma is set where semicolons part the cells, as they do wherever a comma is the decimal mark.
	decimalComma bool
	decimalPoint bool // some cell has a point that cannot be grouping thousands
}

var (
	pointed = regexp.MustCompile(`^\d*\.\d+$`)
	grouped = regexp.MustCompile(`^[1-9]\d{0,2}\.\d{3}$`)
	summary = regexp.MustCompile(`^((grand )?totals?|sum|average|mean):?$`)
)

// A Row is one line of a Table that is neither blank nor a total.
type Row struct {
	Line  int
	cells []string
	table *Table
}

// Parse reads the table whose header is the first line to hold one of the keys as a cell.
// Cells are parted by whichever of comma, semicolon and tab makes that so.
func Parse(text []byte, keys ...string) (*Table, error) {
	isKey := func(cell string) bool {
		return slices.ContainsFunc(keys, func(key string) bool { return fold(key) == fold(cell) })
	}
	for _, comma := range ",;\t" {
		reader := csv.NewReader(bytes.NewReader(text))
		reader.Comma, reader.FieldsPerRecord, reader.LazyQuotes = comma, -1, true
		for cells, err := reader.Read(); err == nil; cells, err = reader.Read() {
			if slices.ContainsFunc(cells, isKey) {
				return readRows(reader, cells)
			}
		}
	}
	return nil, fmt.Errorf("no line is a CSV header with the column %q", keys[0])
}

func readRows(reader *csv.Reader, header []string) (*Table, error) {
	t := &Table{columns: map[string]int{}, decimalComma: reader.Comma == ';'}
	for i, name := range header {
		if t.Has(name) {
			return nil, fmt.Errorf("two columns are named %q", name)
		}
		if fold(name) != "" {
			t.Header, t.columns[fold(name)] = append(t.Header, strings.TrimSpace(name)), i
		}
	}
	for {
		cells, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return t, nil
		} else if err != nil {
			return nil, err
		}
		line, _ := reader.FieldPos(0)
		switch {
		case blank(cells) || slices.Equal(cells, header): // files that were joined repeat their header
		case summary.MatchString(fold(cells[0])):
		case len(cells) < len(header) && !blank(header[len(cells):]) || len(cells) > len(header) && !blank(cells[len(header):]):
			return nil, fmt.Errorf("line %d has %d cells, but the header has %d", line, len(cells), len(header))
		default:
			t.Rows = append(t.Rows, Row{line, cells, t})
			t.decimalPoint = t.decimalPoint || slices.ContainsFunc(cells, func(cell string) bool { return pointed.MatchString(cell) && !grouped.MatchString(cell) })
		}
	}
}

func blank(cells []string) bool { return strings.TrimSpace(strings.Join(cells, "")) == "" }
func fold(name string) string   { return strings.ToLower(strings.Join(strings.Fields(name), " ")) }

// Has reports whether the table has a column.
func (t *Table) Has(column string) bool {
	_, ok := t.columns[fold(column)]
	return ok
}

// Text returns a cell, or "" if there is no such column.
func (r Row) Text(column string) string {
	if i, ok := r.table.columns[fold(column)]; ok {
		return strings.TrimSpace(r.cells[i])
	}
	return ""
}

// Number returns a cell that holds a finite number of 0 or more.
func (r Row) Number(column string) (float64, error) {
	if !r.table.Has(column) {
		return 0, fmt.Errorf("there is no column %q", column)
	}
	text := r.Text(column)
	if r.table.decimalComma {
		if grouped.MatchString(text) && !r.table.decimalPoint {
			return 0, fmt.Errorf("line %d: %s is %q, whose point may part thousands or decimals; save numbers without thousands separators", r.Line, column, text)
		}
		text = strings.Replace(text, ",", ".", 1)
	}
	value, err := strconv.ParseFloat(text, 64)
	if err != nil || !(value >= 0) || math.IsInf(value, 0) {
		return 0, fmt.Errorf("line %d: %s is %.40q, but must be a plain number such as 1234.5", r.Line, column, r.Text(column))
	}
	return value, nil
}

// Numbers returns the Number of each column.
func (r Row) Numbers(columns ...string) (values []float64, err error) {
	values = make([]float64, len(columns))
	for i, column := range columns {
		if values[i], err = r.Number(column); err != nil {
			return nil, err
		}
	}
	return values, nil
}
