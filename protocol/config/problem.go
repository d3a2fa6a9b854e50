package config

import (
	"fmt"
	"slices"
	"strings"
)

// A Problem is a mistake in one field of a config.
type Problem struct {
	Field string // such as "input[1].dims"
	Text  string
	// File and Line are set once the problem is located. Line 0 is the whole file.
	File string
	Line int
}

func (p *Problem) Error() string {
	text := p.Text
	if p.Field != "" {
		text = p.Field + ": " + text
	}
	switch {
	case p.Line > 0:
		return fmt.Sprintf("%s:%d: %s", p.File, p.Line, text)
	case p.File != "":
		return p.File + ": " + text
	}
	return text
}

// Problemf formats a problem with a field.
func Problemf(field, format string, args ...any) error {
	return &Problem{Field: field, Text: fmt.Sprintf(format, args...)}
}

type problems []error

func (p *problems) add(field, format string, args ...any) {
	*p = append(*p, Problemf(field, format, args...))
}

// Problems splits joined errors into problems. Any other error is a problem with no field.
func Problems(err error) (list []*Problem) {
	switch e := err.(type) { //nolint:errorlint // an error that wraps a problem has more to say than it
	case nil:
	case *Problem:
		list = append(list, e)
	case interface{ Unwrap() []error }:
		for _, part := range e.Unwrap() {
			if !strings.Contains(err.Error(), part.Error()) { // a kind, not a join
				return []*Problem{{Text: err.Error()}}
			}
			list = append(list, Problems(part)...)
		}
	default:
		list = append(list, &Problem{Text: err.Error()})
	}
	return list
}

// Suggest ends a message about a word that is not among the choices:
// with the one that it misspells, or else with all of them.
func Suggest(word string, choices []string) string {
	if best := closest(word, choices); best != "" {
		return fmt.Sprintf("did you mean '%s'?", best)
	}
	if len(choices) == 0 {
		return "there are none"
	}
	const most = 30
	return "expected one of " + strings.Join(choices[:min(len(choices), most)], ", ")
}

// closest returns the choice that word is a slip for, or "".
func closest(word string, choices []string) (best string) {
	const longest = 64 // the distance is quadratic
	if len(word) > longest {
		return ""
	}
	word = strings.ToLower(word)
	least := len(word)/3 + 1
	for _, choice := range choices {
		lower := strings.ToLower(choice)
		d := distance(word, lower)
		if strings.HasSuffix(lower, "_"+word) || strings.HasPrefix(lower, word+"_") || sortedBytes(lower) == sortedBytes(word) {
			d = min(d, 1) // FP32 for TYPE_FP32, max_batch for max_batch_size, or swapped letters
		}
		if d < least {
			best, least = choice, d
		}
	}
	return best
}

func sortedBytes(s string) string { return string(slices.Sorted(slices.Values([]byte(s)))) }

// distance is the Levenshtein distance between two strings of bytes.
func distance(a, b string) int {
	row := make([]int, len(a)+1)
	for i := range row {
		row[i] = i
	}
	for j := range len(b) {
		diagonal := row[0]
		row[0]++
		for i := range len(a) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[i+1] = row[i+1], min(diagonal, row[i]+1, row[i+1]+1)
		}
	}
	return row[len(a)]
}
