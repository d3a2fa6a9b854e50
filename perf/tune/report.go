package tune

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"

	"github.com/neso/neso/perf/report"
)

// Summary says in a few lines what was found.
func (r *Result) Summary() string {
	text := fmt.Sprintf("Tried %d of %d settings.\nBaseline: %s\n", len(r.Trials)-1, r.Settings, r.options.outcome(r.Baseline))
	if r.Best.Setting == (Setting{}) {
		return text + "No setting clearly beats the baseline.\n"
	}
	return text + fmt.Sprintf("Best:     %s\n          %s: %.2fx the baseline\n", r.options.outcome(r.Best), r.Best.Setting, r.Best.Throughput/r.Baseline.Throughput)
}

// Page shows throughput against latency for every measurement.
func (r *Result) Page() report.Page {
	o := r.options
	latency, subtitle := fmt.Sprintf("p%g latency (ms)", o.Percentile), "No latency limit"
	point := func(s Setting, p Probe) report.Point {
		return report.Point{X: ms(p.Latency), Y: p.Throughput, Label: fmt.Sprintf("%s, concurrency %d", s, p.Concurrency)}
	}
	chart := report.Lines{
		Title: "Throughput against latency", Note: "Each point is one setting at one concurrency. The frontier joins those that no other beats on both counts.",
		X: report.Axis{Title: latency, Log: true}, Y: report.Axis{Title: "inferences/s"},
	}
	var all, frontier []report.Point
	for _, t := range ranked(r.Trials) {
		name := cmp.Or(t.Backend, "baseline")
		i := slices.IndexFunc(chart.Series, func(s report.Series) bool { return s.Name == name })
		if i < 0 {
			i, chart.Series = len(chart.Series), append(chart.Series, report.Series{Name: name, Scatter: true})
		}
		for _, p := range t.Probes {
			all, chart.Series[i].Points = append(all, point(t.Setting, p)), append(chart.Series[i].Points, point(t.Setting, p))
		}
	}
	slices.SortFunc(all, func(a, b report.Point) int { return cmp.Compare(a.X, b.X) })
	for _, p := range all {
		if frontier == nil || p.Y > frontier[len(frontier)-1].Y {
			frontier = append(frontier, p)
		}
	}
	chart.Series = slices.Insert(chart.Series, 0, report.Series{Name: "frontier", Points: frontier})
	chart.Series = append(chart.Series, report.Series{Name: "chosen", Scatter: true, Points: []report.Point{point(r.Best.Setting, r.Best.Probe)}})
	if limit := ms(o.LatencyLimit); limit > 0 {
		subtitle = fmt.Sprintf("p%g latency within %v", o.Percentile, o.LatencyLimit)
		chart.Series = append(chart.Series, report.Series{Name: "limit", Dashed: true, Points: []report.Point{{X: limit}, {X: limit, Y: frontier[len(frontier)-1].Y}}})
	}
	sections := []report.Section{report.Figures{
		{Label: "Best", Value: report.Number(r.Best.Throughput) + " /s", Note: r.Best.Setting.String()},
		{Label: "Against the baseline", Value: fmt.Sprintf("%.2fx", r.Best.Throughput/r.Baseline.Throughput), Note: "which does " + report.Number(r.Baseline.Throughput) + " /s"},
		{Label: latency, Value: report.Number(ms(r.Best.Latency)), Note: fmt.Sprint("at concurrency ", r.Best.Concurrency)},
	}, chart}
	if len(r.Finals) > 0 {
		sections = append(sections, o.table("The leaders, measured again", latency, r.Finals))
	}
	return report.Page{Title: "Tuning " + o.Model, Subtitle: subtitle, Sections: append(sections, o.table("Every setting that was tried", latency, r.Trials))}
}

func (o Options) table(title, latency string, trials []Trial) report.Table {
	table := report.Table{Title: title, Header: []string{"Setting", "Inferences/s", latency, "Concurrency", ""}}
	for _, t := range ranked(trials) {
		row := []string{t.Setting.String(), report.Number(t.Throughput), report.Number(ms(t.Latency)), strconv.Itoa(t.Concurrency), ""}
		if !t.Within {
			row[4] = "beyond the limit"
		}
		table.Rows = append(table.Rows, row)
	}
	for _, t := range trials {
		if t.Discarded != nil {
			table.Rows = append(table.Rows, []string{t.Setting.String(), "", "", "", o.outcome(t)})
		}
	}
	return table
}
