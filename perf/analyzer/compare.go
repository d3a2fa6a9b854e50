package analyzer

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/neso/neso/internal/textfile"
	"github.com/neso/neso/perf/sheet"
)

// A curve is the results of one test, as the page draws them.
type curve struct {
	name, levelTitle string
	points           []point // by rising level
}

// A point is one level. Its times are in milliseconds.
type point struct {
	level, throughput float64
	percentiles       map[int]float64
	stages            map[string]float64 // by column
	// Only a live test has these.
	fromDue map[int]float64
	failed  int
}

// Compare draws the CSV files of several tests, ours or perf_analyzer's, in one page.
func Compare(output string, paths ...string) error {
	var curves []curve
	for i, name := range curveNames(paths) {
		text, err := textfile.Read(paths[i])
		if err != nil {
			return err
		}
		c, err := parseCurve(name, text)
		if err != nil {
			return fmt.Errorf("%s: %w", paths[i], err)
		}
		curves = append(curves, c)
	}
	return page("Load test results", "From "+strings.Join(paths, ", "), curves).WriteFile(output)
}

// curveNames names each file by its stem, or if that would confuse two of them, by its path.
func curveNames(paths []string) (names []string) {
	for _, path := range paths {
		name := strings.TrimSuffix(filepath.Base(path), filepath.Ext(path))
		if slices.Contains(names, name) {
			return paths
		}
		names = append(names, name)
	}
	return names
}

func parseCurve(name string, text []byte) (curve, error) {
	table, err := sheet.Parse(text, throughputColumn)
	if err != nil {
		return curve{}, err
	}
	if len(table.Rows) == 0 {
		return curve{}, errors.New("there are no results under the header")
	}
	c := curve{name: name, levelTitle: pick(table.Has("Request Rate"), "Request Rate", "Concurrency")}
	columns := []string{c.levelTitle, throughputColumn}
	var percentiles []int
	for p := 1; p < 100; p++ {
		if table.Has(percentileColumn(p)) {
			percentiles, columns = append(percentiles, p), append(columns, percentileColumn(p))
		}
	}
	stages := slices.DeleteFunc(slices.Clone(stageColumns), func(column string) bool { return !table.Has(column) })
	for _, row := range table.Rows {
		values, err := row.Numbers(slices.Concat(columns, stages)...)
		if err != nil {
			return c, err
		}
		p := point{level: values[0], throughput: values[1], percentiles: map[int]float64{}, stages: map[string]float64{}}
		for i, percentile := range percentiles {
			p.percentiles[percentile] = values[2+i] / 1000
		}
		for i, stage := range stages {
			p.stages[stage] = values[len(columns)+i] / 1000
		}
		c.points = append(c.points, p)
	}
	c.sort()
	return c, nil
}

func (c curve) sort() {
	slices.SortStableFunc(c.points, func(a, b point) int { return cmp.Compare(a.level, b.level) })
}

func (t *test) writeReport() error {
	if t.reportFile == "" {
		return nil
	}
	c := curve{name: t.model.Name, levelTitle: t.levelTitle()}
	for _, r := range t.results {
		p := point{level: r.level, throughput: t.throughput(r.window), failed: r.Failed(), percentiles: map[int]float64{}, stages: map[string]float64{}}
		if t.paced() {
			p.fromDue = map[int]float64{}
		}
		for _, percentile := range t.percentiles() {
			if p.percentiles[percentile] = r.Latency.Percentile(float64(percentile)).Seconds() * 1000; t.paced() {
				p.fromDue[percentile] = r.FromDue.Percentile(float64(percentile)).Seconds() * 1000
			}
		}
		send, wait, receive := r.clientParts()
		for _, stage := range t.stages(send, wait, receive, r.server) {
			p.stages[stage.column] = float64(stage.value.(int64)) / 1000
		}
		c.points = append(c.points, p)
	}
	c.sort()
	about := fmt.Sprintf("On %s over %s, batch size %d, %s", t.host(), pick(t.grpc, "gRPC", "HTTP"), t.inputs.Batch, t.results[0].Start.Format("2 January 2006, 15:04 MST"))
	return page("Load test of "+t.model.Name, about, []curve{c}).WriteFile(t.reportFile)
}
