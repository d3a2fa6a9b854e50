package analyzer

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/neso/neso/perf/report"
)

const throughputTitle = "Inferences a second"

func page(title, subtitle string, curves []curve) report.Page {
	sections := []report.Section{peaks(curves), tradeOff(curves)}
	for _, levelTitle := range []string{"Concurrency", "Request Rate"} {
		if alike := slices.DeleteFunc(slices.Clone(curves), func(c curve) bool { return c.levelTitle != levelTitle }); len(alike) > 0 {
			sections = append(sections, scaling(levelTitle, alike))
		}
	}
	sections = append(sections, spread(curves))
	if curves[0].points[0].fromDue != nil {
		sections = append(sections, delay(curves[0]))
	}
	sections = append(sections, breakdown(curves))
	for _, c := range curves {
		sections = append(sections, c.table())
	}
	return report.Page{Title: title, Subtitle: subtitle, Sections: sections}
}

func (c curve) peak() point {
	return slices.MaxFunc(c.points, func(a, b point) int { return cmp.Compare(a.throughput, b.throughput) })
}

func (c curve) at(p point) string {
	return strings.ToLower(c.levelTitle) + " " + report.Number(p.level)
}

// orNaN returns a value that a CSV may lack; charts leave NaN out.
func orNaN(values map[int]float64, p int) float64 {
	if v, ok := values[p]; ok {
		return v
	}
	return math.NaN()
}

func (c curve) series(name string, dashed bool, place func(point) (x, y float64)) report.Series {
	s := report.Series{Name: name, Dashed: dashed}
	for _, p := range c.points {
		x, y := place(p)
		s.Points = append(s.Points, report.Point{X: x, Y: y, Label: "at " + c.at(p)})
	}
	return s
}

func peaks(curves []curve) (figures report.Figures) {
	first := curves[0].peak().throughput
	for i, c := range curves {
		p := c.peak()
		note := "at " + c.at(p)
		if p99, ok := p.percentiles[99]; ok {
			note += ", p99 " + report.Number(p99) + " ms"
		}
		if i > 0 && first > 0 {
			note += fmt.Sprintf("; %.2f× %s", p.throughput/first, curves[0].name)
		}
		figures = append(figures, report.Figure{Label: "Peak of " + c.name, Value: report.Number(p.throughput) + " infer/s", Note: note})
	}
	return figures
}

// latencyAxis turns logarithmic where a linear one would flatten the lower lines.
func latencyAxis(series []report.Series) report.Axis {
	low, high := math.Inf(1), 0.0
	for _, s := range series {
		for _, p := range s.Points {
			if p.Y > 0 {
				low, high = min(low, p.Y), max(high, p.Y)
			}
		}
	}
	return report.Axis{Title: "Latency, ms", Log: high > 30*low}
}

func tradeOff(curves []curve) report.Lines {
	chart := report.Lines{Title: "Throughput against latency", Note: "Each point is a level of load. Lower and further right is better.", X: report.Axis{Title: throughputTitle}}
	for _, c := range curves {
		for _, percentile := range []int{50, 99} {
			chart.Series = append(chart.Series, c.series(fmt.Sprintf("%s p%d", c.name, percentile), percentile == 99,
				func(p point) (x, y float64) { return p.throughput, orNaN(p.percentiles, percentile) }))
		}
	}
	chart.Y = latencyAxis(chart.Series)
	return chart
}

func scaling(levelTitle string, curves []curve) report.Lines {
	chart := report.Lines{Title: "Throughput by " + strings.ToLower(levelTitle), Note: "Where a line flattens, more load only adds waiting.",
		X: report.Axis{Title: levelTitle}, Y: report.Axis{Title: throughputTitle}}
	for _, c := range curves {
		chart.Series = append(chart.Series, c.series(c.name, false, func(p point) (x, y float64) { return p.level, p.throughput }))
	}
	return chart
}

// spread draws each percentile of one test across its levels, or the percentiles of several tests at their peaks.
func spread(curves []curve) report.Section {
	if c := curves[0]; len(curves) == 1 && len(c.points) > 1 {
		chart := report.Lines{Title: "Latency percentiles", Note: "Timed from when each request was sent.", X: report.Axis{Title: c.levelTitle}}
		for _, percentile := range c.percentiles() {
			chart.Series = append(chart.Series, c.series(fmt.Sprint("p", percentile), false, func(p point) (x, y float64) { return p.level, p.percentiles[percentile] }))
		}
		chart.Y = latencyAxis(chart.Series)
		return chart
	}
	chart := report.Bars{Title: "Latency percentiles", Note: "At each run's peak throughput.", Unit: "ms"}
	for i, c := range curves {
		chart.Parts = append(chart.Parts, c.name+", "+c.at(c.peak()))
		for _, percentile := range c.percentiles() {
			chart.Bars = append(chart.Bars, report.Bar{Label: fmt.Sprintf("%s p%d", c.name, percentile), Values: append(make([]float64, i), c.peak().percentiles[percentile])})
		}
	}
	return chart
}

func (c curve) percentiles() []int { return slices.Sorted(maps.Keys(c.points[0].percentiles)) }

func delay(c curve) report.Lines {
	chart := report.Lines{Title: "Latency from when due", Note: "A gap between the lines is time that requests waited to be sent.", X: report.Axis{Title: c.levelTitle}}
	chart.Series = []report.Series{
		c.series("p99 from when due", false, func(p point) (x, y float64) { return p.level, p.fromDue[99] }),
		c.series("p99 from when sent", true, func(p point) (x, y float64) { return p.level, p.percentiles[99] }),
	}
	chart.Y = latencyAxis(chart.Series)
	return chart
}

func breakdown(curves []curve) report.Section {
	chart := report.Bars{Title: "Where the time went", Note: "Mean time per request, by stage.", Unit: "ms"}
	curves = slices.DeleteFunc(slices.Clone(curves), func(c curve) bool { _, ok := c.points[0].stages["Server Queue"]; return !ok })
	if len(curves) == 0 {
		return report.Text{Title: chart.Title, Body: "The server gave no statistics."}
	}
	chart.Parts = slices.DeleteFunc(slices.Clone(stageColumns), func(stage string) bool {
		return !slices.ContainsFunc(curves, func(c curve) bool { _, ok := c.points[0].stages[stage]; return ok })
	})
	for _, c := range curves {
		for _, p := range c.points {
			bar := report.Bar{Label: c.name + ", " + c.at(p)}
			for _, stage := range chart.Parts {
				bar.Values = append(bar.Values, p.stages[stage])
			}
			chart.Bars = append(chart.Bars, bar)
		}
	}
	return chart
}

func (c curve) table() report.Table {
	table := report.Table{Title: c.name, Header: []string{c.levelTitle, throughputTitle}}
	for _, percentile := range c.percentiles() {
		table.Header = append(table.Header, fmt.Sprintf("p%d, ms", percentile))
	}
	paced, failures := c.points[0].fromDue != nil, slices.ContainsFunc(c.points, func(p point) bool { return p.failed > 0 })
	if paced {
		table.Header = append(table.Header, "p99 from when due, ms")
	}
	if failures {
		table.Header = append(table.Header, "Failed requests")
	}
	for _, p := range c.points {
		row := []string{report.Number(p.level), report.Number(p.throughput)}
		for _, percentile := range c.percentiles() {
			row = append(row, report.Number(p.percentiles[percentile]))
		}
		if paced {
			row = append(row, report.Number(p.fromDue[99]))
		}
		if failures {
			row = append(row, report.Number(float64(p.failed)))
		}
		table.Rows = append(table.Rows, row)
	}
	return table
}
