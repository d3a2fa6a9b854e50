package llm

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/neso/neso/perf/report"
)

func (s *sweep) page() report.Page {
	rows := slices.SortedFunc(slices.Values(s.results.rows), func(a, b row) int {
		p, q := a.point(), b.point()
		return cmp.Or(p.input-q.input, p.output-q.output, p.concurrency-q.concurrency)
	})
	chart := func(title, column, unit string) report.Lines {
		lines := report.Lines{Title: title, X: report.Axis{Title: "Concurrency", Log: true}, Y: report.Axis{Title: unit}}
		for _, r := range rows {
			p := r.point()
			if name := fmt.Sprintf("%d in, %d out", p.input, p.output); len(lines.Series) == 0 || lines.Series[len(lines.Series)-1].Name != name {
				lines.Series = append(lines.Series, report.Series{Name: name})
			}
			last := &lines.Series[len(lines.Series)-1]
			last.Points = append(last.Points, report.Point{X: float64(p.concurrency), Y: r.number(column)})
		}
		return lines
	}
	const throughput = "Output Token Throughput"
	peak := slices.MaxFunc(rows, func(a, b row) int { return cmp.Compare(a.number(throughput), b.number(throughput)) })
	columns := []string{concurrencyColumn, inputColumn, outputColumn, "Mean TTFT", "P99 TTFT", "Mean TPOT", "P99 ITL", throughput, "Request Throughput", "Mean Output Tokens", "Failed Requests"}
	m, at := s.machine, peak.point()
	return report.Page{Title: "Sweep of " + s.Model, Subtitle: fmt.Sprintf("%d prompts a combination", s.NumPrompts), Sections: []report.Section{
		report.Figures{
			{Label: "Peak output", Value: report.Number(peak.number(throughput)) + " tokens/s", Note: fmt.Sprintf("concurrency %d, %d in, %d out", at.concurrency, at.input, at.output)},
			{Label: "TTFT there", Value: report.Number(peak.number("Mean TTFT")) + " ms", Note: "mean"},
			{Label: "TPOT there", Value: report.Number(peak.number("Mean TPOT")) + " ms", Note: "mean"},
		},
		chart("Output throughput", throughput, "tokens/s"),
		chart("Mean time to the first token", "Mean TTFT", "ms"),
		chart("Mean time per output token", "Mean TPOT", "ms"),
		chart("p99 inter-token latency", "P99 ITL", "ms"),
		report.Table{Title: "Results", Note: "Times are in ms, and rates are a second.", Header: columns, Rows: s.results.cells(columns)},
		report.Table{Title: "The machine that ran the sweep", Header: []string{"Processor", "Instructions", "Threads of each NUMA node", "Memory (GB)", "Kernel", "Server bound to"}, Rows: [][]string{
			{m.Processor, m.Optimizations, strings.Join(m.Nodes, " | "), cell(m.MemoryGB), m.Kernel, cmp.Or(s.CPUsBind, absent)},
		}},
	}}
}
