// Package report draws results as one HTML page that needs no script and no network.
// Every string that it is given stays text.
package report

import (
	"bytes"
	_ "embed"
	"html/template"
	"io"
	"math"
	"os"
	"strconv"
	"strings"
)

//go:embed page.html
var pageHTML string

var templates = template.Must(template.New("page").Parse(pageHTML))

// A Page is a title and its sections, in order.
type Page struct {
	Title    string
	Subtitle string
	Sections []Section
}

// A Section is a Figures, Text, Lines, Bars or Table.
type Section interface {
	// view returns the name of the section's template, and its data.
	view() (string, any)
}

// Figures is a row of headline numbers.
type Figures []Figure

// A Figure is one headline number, such as {"Peak throughput", "1,200 /s", "at concurrency 8"}.
type Figure struct{ Label, Value, Note string }

// Text is a paragraph under an optional heading.
type Text struct{ Title, Body string }

// A Table has its first column on the left and the others on the right.
type Table struct {
	Title, Note string
	Header      []string
	Rows        [][]string
}

func (f Figures) view() (string, any) { return "figures", f }
func (t Text) view() (string, any)    { return "text", t }
func (t Table) view() (string, any)   { return "table", t }

// Write writes the page.
func (p Page) Write(w io.Writer) error {
	if err := templates.ExecuteTemplate(w, "head", p); err != nil {
		return err
	}
	for _, section := range p.Sections {
		name, data := section.view()
		if err := templates.ExecuteTemplate(w, name, data); err != nil {
			return err
		}
	}
	return templates.ExecuteTemplate(w, "foot", nil)
}

// WriteFile writes the page to a file.
func (p Page) WriteFile(path string) error {
	var text bytes.Buffer
	if err := p.Write(&text); err != nil {
		return err
	}
	return os.WriteFile(path, text.Bytes(), 0o666)
}

// Number formats a value for reading: whole with separators from 1,000 up, and to four digits below.
func Number(v float64) string {
	switch size := math.Abs(v); {
	case !finite(v):
		return "–"
	case size < 1000 || size >= 1e15:
		return strconv.FormatFloat(v, 'g', 4, 64)
	}
	digits := strconv.FormatFloat(v, 'f', 0, 64)
	for at := len(digits) - 3; at > strings.Count(digits, "-"); at -= 3 {
		digits = digits[:at] + "," + digits[at:]
	}
	return digits
}

func finite(v float64) bool { return !math.IsNaN(v) && !math.IsInf(v, 0) }
