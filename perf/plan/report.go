package plan

import (
	"fmt"
	"strconv"

	"github.com/neso/neso/perf/report"
)

// Page plots latency against load for the answer d to s.
func (s Sizing) Page(d Deployment) report.Page {
	b := s.withBatchSize(d.BatchSize)
	mean, p99 := report.Series{Name: "mean"}, report.Series{Name: "p99"}
	for percent := 5.0; percent <= 100*MaxLoad; percent += 5 {
		p, label := b.simulate(percent/100*b.Capacity()), fmt.Sprintf("at %g%% load", percent)
		mean.Points = append(mean.Points, report.Point{X: p.Rate, Y: p.Mean, Label: label})
		p99.Points = append(p99.Points, report.Point{X: p.Rate, Y: p.P99, Label: label})
	}
	chart := report.Lines{
		Title: "Latency against load", Note: fmt.Sprintf("One replica with batch size %d, under Poisson arrivals.", d.BatchSize),
		X: report.Axis{Title: "requests/s"}, Y: report.Axis{Title: "ms"},
	}
	for i, series := range []report.Series{mean, p99} {
		chart.Series = append(chart.Series, series)
		if target := []float64{s.TargetMean, s.TargetP99}[i]; target > 0 {
			chart.Series = append(chart.Series, report.Series{Name: series.Name + " target", Dashed: true, Points: []report.Point{{Y: target}, {X: b.Capacity(), Y: target}}})
		}
	}
	at := d.Predicted
	chart.Series = append(chart.Series, report.Series{Name: "this plan", Scatter: true, Points: []report.Point{{X: at.Rate, Y: at.Mean, Label: "mean"}, {X: at.Rate, Y: at.P99, Label: "p99"}}})
	table := report.Table{Title: "Batch sizes", Header: []string{"Batch size", "Safe rate (requests/s)", "Replicas"}}
	for _, c := range d.Choices {
		table.Rows = append(table.Rows, []string{strconv.Itoa(c.BatchSize), report.Number(c.SafeRate), strconv.Itoa(c.Replicas)})
	}
	return report.Page{
		Title:    "Plan for " + report.Number(s.Rate) + " requests/s",
		Subtitle: fmt.Sprintf("A batch of n takes %.4g + %.4g n ms", s.Alpha, s.Beta),
		Sections: []report.Section{report.Figures{
			{Label: "Replicas", Value: strconv.Itoa(d.Replicas), Note: fmt.Sprintf("each at %.0f%% load", 100*at.Load)},
			{Label: "Batch size", Value: strconv.Itoa(d.BatchSize), Note: fmt.Sprintf("%.1f on average", at.MeanBatch)},
			{Label: "Highest safe rate", Value: report.Number(d.SafeRate) + " /s", Note: "for one replica"},
			{Label: "p99 latency", Value: report.Number(at.P99) + " ms", Note: "mean " + report.Number(at.Mean) + " ms"},
		}, chart, table},
	}
}
