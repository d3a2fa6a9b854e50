package sheet

import (
	"slices"
	"strings"
	"testing"
)

func TestFormsOfOneTable(t *testing.T) {
	for _, text := range []string{
		"Name,Mean Time\na,1.5\nb,20\n",
		"My run,\n\n name , MEAN  time \r\n\"a\", 1.5\r\n,\r\nb,2e1",
		"Name;Mean Time\na;1.500\nb;20.0\nTotal;21.5\n",
		"sep=;\nName;Mean Time;\na;1,5;\nb;20\n",
		"Name\tMean Time\na\t1.5\nName\tMean Time\nb\t20\n",
	} {
		table, err := Parse([]byte(text), "Name")
		if err != nil {
			t.Fatalf("%q: %v", text, err)
		}
		var got []any
		for _, row := range table.Rows {
			v, err := row.Number("Mean Time")
			got = append(got, row.Text("Name"), v, err)
		}
		if !slices.Equal(got, []any{"a", 1.5, nil, "b", 20.0, nil}) {
			t.Errorf("%q: got %v", text, got)
		}
	}
}

func TestWhatIsAmbiguousIsRefused(t *testing.T) {
	for text, want := range map[string]string{
		"Name,X\na,\"1,234\"":     `line 2: X is "1,234"`,
		"Name;X\na;1.234,5":       `line 2: X is "1.234,5"`,
		"Name;X\na;21.110\nb;1,5": "may part thousands or decimals",
		"Name,X\na,NaN":           "must be a plain number",
		"Name,X\na,1,234":         "line 2 has 3 cells",
		"Name,X,x\na,1,2":         "two columns",
	} {
		table, err := Parse([]byte(text), "Name")
		if err == nil {
			_, err = table.Rows[0].Number("X")
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add("title\nName;X;\na;1,5\n")
	f.Fuzz(func(t *testing.T, text string) {
		table, err := Parse([]byte(text), "Name")
		if err != nil {
			return
		}
		for _, row := range table.Rows {
			for _, column := range table.Header {
				if v, err := row.Number(column); err == nil && !(v >= 0) {
					t.Errorf("accepted %v", v)
				}
			}
		}
	})
}
