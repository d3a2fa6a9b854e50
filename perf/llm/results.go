package llm

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"

	"github.com/kballard/go-shellquote"

	"github.com/neso/neso/internal/textfile"
	"github.com/neso/neso/perf/sheet"
)

// The files of a log folder.
const (
	resultsFile = "results.csv"
	recordFile  = "sweep.json"
	clientLog   = "client.out"
	serverLog   = "vllm-server.out"
	reportFile  = "report.html"
)

// absent fills a cell that has no value.
const absent = "NA"

// The columns that say which point a row is.
const (
	inputColumn       = "Input Sequence Length"
	outputColumn      = "Output Sequence Length"
	concurrencyColumn = "Concurrency"
)

// figures are the measured columns, in order. Times are in ms, and rates are a second.
var figures = []struct {
	name string
	of   func(*measurement) float64
}{
	{"Mean TTFT", func(m *measurement) float64 { return m.ttft.mean() }},
	{"Mean TPOT", func(m *measurement) float64 { return m.tpot.mean() }},
	{"Output Token Throughput", func(m *measurement) float64 { return float64(m.output) / m.Duration().Seconds() }},
	{"Request Throughput", func(m *measurement) float64 { return m.Rate() }},
	{ramColumn, nil},
	{"P50 TTFT", func(m *measurement) float64 { return m.ttft.percentile(50) }},
	{"P90 TTFT", func(m *measurement) float64 { return m.ttft.percentile(90) }},
	{"P99 TTFT", func(m *measurement) float64 { return m.ttft.percentile(99) }},
	{"P50 TPOT", func(m *measurement) float64 { return m.tpot.percentile(50) }},
	{"P90 TPOT", func(m *measurement) float64 { return m.tpot.percentile(90) }},
	{"P99 TPOT", func(m *measurement) float64 { return m.tpot.percentile(99) }},
	{"Mean ITL", func(m *measurement) float64 { return m.itl.mean() }},
	{"P50 ITL", func(m *measurement) float64 { return m.itl.percentile(50) }},
	{"P99 ITL", func(m *measurement) float64 { return m.itl.percentile(99) }},
	{"E2E Latency", func(m *measurement) float64 { return m.e2e.mean() }},
	{"P90 E2E Latency", func(m *measurement) float64 { return m.e2e.percentile(90) }},
	{"Mean Input Tokens", func(m *measurement) float64 { return m.input.mean() }},
	{"Mean Cached Tokens", func(m *measurement) float64 { return m.cached.mean() }},
	{"Mean Output Tokens", func(m *measurement) float64 { return float64(m.output) / float64(len(m.e2e)) }},
	{"Failed Requests", func(m *measurement) float64 { return float64(m.Failed()) }},
}

const ramColumn = "RAM Utilization"

// A row is cells by their column's name.
type row map[string]string

// number is NaN for a cell that is absent.
func (r row) number(column string) float64 {
	v, err := strconv.ParseFloat(r[column], 64)
	if err != nil {
		return math.NaN()
	}
	return v
}

func (r row) point() point {
	return point{int(r.number(concurrencyColumn)), int(r.number(inputColumn)), int(r.number(outputColumn))}
}

// cell keeps two decimals, or four digits of a small value.
func cell(v float64) string {
	switch {
	case math.IsNaN(v):
		return absent
	case v == math.Trunc(v):
		return strconv.FormatFloat(v, 'f', 0, 64)
	}
	return strconv.FormatFloat(v, 'f', max(2, 3-int(math.Floor(math.Log10(math.Abs(v))))), 64)
}

// results are a log folder's rows. They hold a lock on the folder until closed.
type results struct {
	dir    string
	lock   *os.File
	header []string
	rows   []row
}

// openResults reads the rows so far, which must have been measured with the same settings and processor.
func openResults(dir string, s Settings, m machine, secrets *redactor) (_ *results, err error) {
	r := &results{dir: dir, header: []string{"Runtime", "Optimizations", "TP", "Model"}}
	if s.Deployments > 0 {
		r.header = []string{"Runtime", "Optimizations", "Model", "Number of Deployments", "Cores per Deployment"}
	}
	r.header = append(r.header, inputColumn, outputColumn, concurrencyColumn)
	for _, f := range figures {
		r.header = append(r.header, f.name)
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	if r.lock, err = os.Open(dir); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			r.close()
		}
	}()
	if err := syscall.Flock(int(r.lock.Fd()), syscall.LOCK_EX|syscall.LOCK_NB); errors.Is(err, syscall.EWOULDBLOCK) {
		return nil, fmt.Errorf("another sweep is writing to %s", dir)
	}
	for _, text := range []*string{&s.BaseURL, &s.Endpoint, &s.ExtraBody} {
		*text = secrets.redact(*text)
	}
	for _, line := range []*string{&s.ServerCommand, &s.ServerArgs} {
		args, _ := shellquote.Split(*line) // the quoting has been checked
		*line = secrets.command(args)
	}
	record, err := json.MarshalIndent(map[string]any{"settings": s, "machine": m}, "", "  ")
	if err != nil {
		return nil, err
	}
	text, err := textfile.Read(r.path(resultsFile))
	if errors.Is(err, fs.ErrNotExist) {
		return r, os.WriteFile(r.path(recordFile), append(record, '\n'), 0o666)
	} else if err != nil {
		return nil, err
	}
	if err := r.resume(text, record); err != nil {
		return nil, fmt.Errorf("cannot resume the sweep in %s: %w; to start a new one, choose another --log-dir", dir, err)
	}
	return r, nil
}

func (r *results) resume(text, record []byte) error {
	saved, err := textfile.Read(r.path(recordFile))
	if err != nil {
		return err
	}
	var then, now struct {
		Settings map[string]any
		Machine  machine
	}
	if err := errors.Join(json.Unmarshal(saved, &then), json.Unmarshal(record, &now)); err != nil {
		return fmt.Errorf("%s: %w", recordFile, err)
	}
	for _, flag := range slices.Sorted(maps.Keys(now.Settings)) {
		if then.Settings[flag] != now.Settings[flag] {
			return fmt.Errorf("--%s was %q and is now %q", flag, fmt.Sprint(then.Settings[flag]), fmt.Sprint(now.Settings[flag]))
		}
	}
	if then.Machine.Processor != now.Machine.Processor {
		return fmt.Errorf("it ran on another processor, %s", then.Machine.Processor)
	}
	table, err := sheet.Parse(text, concurrencyColumn)
	if err != nil {
		return fmt.Errorf("%s: %w", resultsFile, err)
	}
	if !slices.Equal(table.Header, r.header) {
		return fmt.Errorf("the columns of %s have been changed", resultsFile)
	}
	for _, line := range table.Rows {
		cells := row{}
		for i, column := range r.header {
			if cells[column] = line.Text(column); i >= slices.Index(r.header, inputColumn) && cells[column] != absent {
				v, err := line.Number(column)
				if err != nil {
					return fmt.Errorf("%s: %w", resultsFile, err)
				}
				cells[column] = cell(v)
			}
		}
		r.rows = append(r.rows, cells)
	}
	return nil
}

func (r *results) path(name string) string { return filepath.Join(r.dir, name) }
func (r *results) close()                  { _ = r.lock.Close() }

func (r *results) has(p point) bool {
	return slices.ContainsFunc(r.rows, func(done row) bool { return done.point() == p })
}

// cells returns the given columns of each row.
func (r *results) cells(columns []string) (lines [][]string) {
	for _, row := range r.rows {
		line := make([]string, len(columns))
		for i, column := range columns {
			line[i] = row[column]
		}
		lines = append(lines, line)
	}
	return lines
}

// add saves a row. The file is replaced whole, so a crash cannot leave half a line in it.
func (r *results) add(measured row) error {
	r.rows = append(r.rows, measured)
	temporary := r.path("." + resultsFile)
	if err := sheet.Write(temporary, append([][]string{r.header}, r.cells(r.header)...)); err != nil {
		return err
	}
	return os.Rename(temporary, r.path(resultsFile))
}
