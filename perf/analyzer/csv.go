package analyzer

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"slices"

	"github.com/neso/neso/perf/sheet"
)

// The CSV's columns. Those of stages, which are in microseconds, add up to the mean latency.
const (
	throughputColumn = "Inferences/Second"
	meanColumn       = "Avg latency"
)

var stageColumns = []string{
	"Client Send", "Network+Server Send/Recv", "Server Queue", "Server Compute Input", "Server Compute Infer",
	"Server Compute Output", "Server Cache Hit", "Server Cache Miss", "Client Recv",
}

func percentileColumn(p int) string { return fmt.Sprintf("p%d latency", p) }

// A cell is a value and the name of its column.
type cell struct {
	column string
	value  any
}

// stages splits a mean latency. What the server does not account for counts as network.
func (t *test) stages(send, wait, receive int64, s *serverStats) (cells []cell) {
	values := map[int]int64{0: send, 8: receive}
	if s != nil {
		values[2], values[3], values[4], values[5] = usec(s.queue.mean()), usec(s.input.mean()), usec(s.infer.mean()), usec(s.output.mean())
		if t.model.Cached {
			values[6], values[7] = usec(s.hit.mean()), usec(s.miss.mean())
		}
		values[1] = max(0, wait-usec(s.queue.mean()+s.compute()+s.hit.mean()+s.miss.mean()))
	}
	for i, column := range stageColumns {
		if value, ok := values[i]; ok {
			cells = append(cells, cell{column, value})
		}
	}
	return cells
}

func (t *test) row(r *result) []cell {
	cells := []cell{{t.levelTitle(), sig(r.level)}, {throughputColumn, sig(t.throughput(r.window))}}
	if t.model.Decoupled {
		cells = append(cells, cell{"Response Throughput", sig(float64(r.responses) / r.Duration().Seconds())})
	}
	send, wait, receive := r.clientParts()
	cells = append(cells, t.stages(send, wait, receive, r.server)...)
	for _, p := range t.percentiles() {
		cells = append(cells, cell{percentileColumn(p), usec(r.Latency.Percentile(float64(p)))})
	}
	if !t.verboseCSV {
		return cells
	}
	if t.percentile < 0 {
		cells = append(cells, cell{meanColumn, usec(r.Latency.Mean())})
	}
	cells = append(cells, cell{"request/response", send + receive}, cell{"response wait", wait})
	if t.gpus != nil {
		cells = append(cells, r.gpus.cells()...)
	}
	return cells
}

// writeCSV writes the results by rising throughput, and a file beside them for each composing model.
func (t *test) writeCSV() error {
	if t.csvFile == "" {
		return nil
	}
	results := slices.SortedStableFunc(slices.Values(t.results), func(a, b *result) int { return cmp.Compare(a.Rate(), b.Rate()) })
	err := writeRows(t.csvFile, results, t.row)
	if results[0].server == nil {
		return err
	}
	dir, base := filepath.Split(t.csvFile)
	for i, part := range results[0].server.composing {
		name := url.PathEscape(part.name+"_v"+part.version) + "." + base // the server's words must not choose the folder
		err = errors.Join(err, writeRows(filepath.Join(dir, name), results, func(r *result) []cell {
			s := r.server.composing[i]
			share := float64(s.success.count) / float64(max(r.server.success.count, 1))
			return append([]cell{{t.levelTitle(), sig(r.level)}, {throughputColumn, sig(share * t.throughput(r.window))}}, t.stages(0, usec(s.success.mean()), 0, s)...)
		}))
	}
	return err
}

func writeRows(path string, results []*result, row func(*result) []cell) error {
	table := make([][]string, 1+len(results))
	for i, r := range results {
		for _, c := range row(r) {
			if table[i+1] = append(table[i+1], fmt.Sprint(c.value)); i == 0 {
				table[0] = append(table[0], c.column)
			}
		}
	}
	return sheet.Write(path, table)
}
