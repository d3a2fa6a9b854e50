package plan

import (
	"errors"
	"fmt"
	"math"

	"github.com/neso/neso/perf/sheet"
)

// CSVOptions say what a CSV file does not.
type CSVOptions struct {
	Instances int // of the model in a perf CSV; 0 means 1
	// InputLength and OutputLength, unless 0, choose among a sweep's rows.
	InputLength, OutputLength int
}

// FitCSV fits the results.csv of a sweep, or a CSV from `neso perf -f` or perf_analyzer.
func FitCSV(text []byte, o CSVOptions) (Fit, error) {
	table, err := sheet.Parse(text, "Concurrency", "Request Rate")
	if err != nil {
		return Fit{}, err
	}
	fit := fitPerf
	if table.Has("Mean TPOT") {
		fit = fitSweep
	}
	f, err := fit(table, o)
	if err == nil {
		err = f.fitLine()
	}
	return f, err
}

// fitSweep takes the time of a token against the requests in flight on one deployment.
func fitSweep(table *sheet.Table, o CSVOptions) (Fit, error) {
	var f Fit
	for _, row := range table.Rows {
		v, err := row.Numbers("Concurrency", "Input Sequence Length", "Output Sequence Length")
		if err != nil {
			return f, err
		}
		concurrency, input, output := v[0], v[1], v[2]
		if output < 2 || (o.InputLength > 0 && input != float64(o.InputLength)) || (o.OutputLength > 0 && output != float64(o.OutputLength)) {
			continue
		}
		tpot, err := row.Number("Mean TPOT")
		deployments := 1.0
		if err == nil && table.Has("Number of Deployments") {
			deployments, err = row.Number("Number of Deployments")
		}
		if err != nil {
			return f, err
		}
		size := max(1, concurrency/max(deployments, 1))
		f.Points = append(f.Points, Point{size, tpot, 1})
		f.MaxBatchSize = max(f.MaxBatchSize, int(math.Ceil(min(size, maxBatch))), 2) // an LLM server always batches
		f.AvgNumTokens += (output - f.AvgNumTokens) / float64(len(f.Points))
	}
	return f, nil
}

// fitPerf infers each row's batch size by Little's law, which holds the
// instances to be always busy, as they are at a fixed concurrency.
func fitPerf(table *sheet.Table, o CSVOptions) (Fit, error) {
	f := Fit{Instances: max(o.Instances, 1), Overhead: maxTime}
	if !table.Has("Concurrency") {
		return f, errors.New("a run at fixed rates does not show batch sizes; measure with --concurrency-range, or fit the live server")
	}
	for _, row := range table.Rows {
		v, err := row.Numbers("Inferences/Second", "Server Compute Input", "Server Compute Infer", "Server Compute Output", "Client Send", "Network+Server Send/Recv", "Client Recv")
		if err != nil {
			return f, err
		}
		ms := (v[1] + v[2] + v[3]) / 1000
		size := max(1, v[0]*ms/1000/float64(f.Instances))
		if !(size <= maxBatch) {
			return f, fmt.Errorf("line %d implies a batch of %.0f, above the limit of %d", row.Line, size, maxBatch)
		}
		f.Points = append(f.Points, Point{size, ms, 1})
		f.MaxBatchSize, f.Overhead = max(f.MaxBatchSize, int(math.Round(size))), min(f.Overhead, (v[4]+v[5]+v[6])/1000)
	}
	return f, nil
}
