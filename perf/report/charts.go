package report

import (
	"fmt"
	"strings"
)

// colours is the number of classes c0, c1... in the style sheet.
const colours = 8

// Lines is a chart of points, joined in the order given.
type Lines struct {
	Title, Note string
	X, Y        Axis
	Series      []Series
}

// A Series is one line. Each takes the next colour, except as Dashed says.
type Series struct {
	Name   string
	Points []Point
	// Dashed draws a companion of the series before it, in the same colour: a tail, or a prediction.
	Dashed bool
	// Scatter leaves the points unjoined.
	Scatter bool
}

// A Point shows its label on hovering. One that has no place on the axes, such as NaN, is left out.
type Point struct {
	X, Y  float64
	Label string
}

type drawnSeries struct {
	Series
	Colour int
	Path   string
	Dots   []Point // in pixels
}

func (l Lines) view() (string, any) {
	var xs, ys []float64
	drawn := make([]drawnSeries, len(l.Series))
	for i, series := range l.Series {
		for _, p := range series.Points {
			if l.X.shows(p.X) && l.Y.shows(p.Y) {
				xs, ys, drawn[i].Dots = append(xs, p.X), append(ys, p.Y), append(drawn[i].Dots, p)
			}
		}
	}
	x, y, colour := l.X.scale(xs, 72, 536), l.Y.scale(ys, 290, 12), -1
	for i, series := range l.Series {
		if !series.Dashed || i == 0 {
			colour++
		}
		var path strings.Builder
		for j, p := range drawn[i].Dots {
			label := fmt.Sprintf("%s %s\n%s: %s\n%s: %s", series.Name, p.Label, l.X.Title, Number(p.X), l.Y.Title, Number(p.Y))
			drawn[i].Dots[j] = Point{x.at(p.X), y.at(p.Y), label}
			fmt.Fprintf(&path, "%g,%g ", x.at(p.X), y.at(p.Y))
		}
		drawn[i].Series, drawn[i].Colour, drawn[i].Path = series, colour%colours, path.String()
	}
	return "lines", map[string]any{"Chart": l, "X": x, "Y": y, "Series": drawn}
}

// Bars is a chart of horizontal bars, each a stack of the same parts.
type Bars struct {
	Title, Note string
	Unit        string
	Parts       []string // may be empty for plain bars
	Bars        []Bar
}

// A Bar has one value for each part. Values that are not above 0 are left out.
type Bar struct {
	Label  string
	Values []float64
}

type segment struct {
	Colour int
	Label  string
	Size   float64
}

type drawnBar struct {
	Label, Total string
	Segments     []segment
}

func (b Bars) view() (string, any) {
	var legend []segment
	for i, part := range b.Parts {
		legend = append(legend, segment{Colour: i % colours, Label: part})
	}
	drawn, longest := make([]drawnBar, len(b.Bars)), 0.0
	for i, bar := range b.Bars {
		total := 0.0
		for part, v := range bar.Values {
			if v <= 0 || !finite(v) {
				continue
			}
			label := Number(v) + " " + b.Unit
			if part < len(b.Parts) {
				label = b.Parts[part] + ": " + label
			}
			drawn[i].Segments = append(drawn[i].Segments, segment{part % colours, label, v})
			total += v
		}
		drawn[i].Label, drawn[i].Total, longest = bar.Label, Number(total)+" "+b.Unit, max(longest, total)
	}
	for _, bar := range drawn {
		for i := range bar.Segments {
			bar.Segments[i].Size *= 100 / longest
		}
	}
	return "bars", map[string]any{"Chart": b, "Legend": legend, "Bars": drawn}
}
