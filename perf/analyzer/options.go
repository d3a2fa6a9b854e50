// Package analyzer is `neso perf`: a load test with perf_analyzer's flags, output and exit statuses.
package analyzer

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/protocol"
)

// maxInFlight is the most requests that a test keeps unanswered. An asynchronous
// test at a fixed rate stops at asyncInFlight, and later requests wait their turn.
const (
	maxInFlight   = 100_000
	asyncInFlight = 4096
)

// Options describe a test. Parse makes them from a command line.
type Options struct {
	Help, Version bool

	modelName, modelVersion string
	composing               []string
	openAI                  bool
	endpoint                string
	connection

	concurrency, rate span // at most one is set
	intervalsFile     string
	distribution      string
	binarySearch      bool
	maxThreads        int
	async, sync       bool
	streaming         bool

	countWindows              bool
	windowMillis, windowCount int
	stability                 float64
	maxTrials, percentile     int
	limitMillis               int
	requests, warmup          int

	inputs                    workload.Options
	inputData                 []string
	sharedMemory              bool
	outputSize                int
	inputFormat, outputFormat string
	parameters                protocol.Request // only its parameters are set

	sequenceLength, openSequences int
	lengthVariation               float64
	firstID, endID                uint64

	csvFile, exportFile, reportFile string
	verbose                         int
	verboseCSV, collectMetrics      bool
	metricsURL                      string
	metricsMillis                   int

	given   func(flag string) bool
	strayed []string // arguments that belong to no flag
}

// A span is the levels of load to try. Its end is 0 for no end.
type span struct {
	start, end, step float64
	ranged           bool // an end was given
}

func (o *Options) paced() bool { return o.given("request-rate-range") || o.intervalsFile != "" }

func (o *Options) levels() span {
	if o.paced() {
		return o.rate
	}
	return o.concurrency
}

func (o *Options) limit() time.Duration { return time.Duration(o.limitMillis) * time.Millisecond }

// percentiles returns those to report, in order.
func (o *Options) percentiles() []int {
	list := []int{50, 90, 95, 99}
	if at, found := slices.BinarySearch(list, o.percentile); !found && o.percentile > 0 {
		return slices.Insert(list, at, o.percentile)
	}
	return list
}

// check returns the first way in which the flags contradict each other.
func (o *Options) check() error {
	levels, modes := o.levels(), 0
	for _, flag := range []string{"concurrency-range", "request-rate-range", "request-intervals"} {
		if o.given(flag) {
			modes++
		}
	}
	generated := slices.ContainsFunc(o.inputData, func(s string) bool { return s == "zero" || s == "random" })
	for _, rule := range []struct {
		broken  bool
		message string
	}{
		{o.modelName == "", "-m is required: the model's name"},
		{modes > 1, "only one of --concurrency-range, --request-rate-range and --request-intervals may be given"},
		{levels.end == 0 && o.limitMillis == 0, "a range that ends in 0 needs --latency-threshold to end it"},
		{o.binarySearch && (o.limitMillis == 0 || levels.end < levels.start), "--binary-search needs --latency-threshold, and a range whose end is at least its start"},
		{max(o.concurrency.start, o.concurrency.end) > maxInFlight, fmt.Sprintf("--concurrency-range may not go above %d", maxInFlight)},
		{o.requests > 0 && !o.paced() && float64(o.requests) < max(levels.start, levels.end), "--request-count may not be less than the concurrency"},
		{o.percentile == 0, "--percentile must be from 1 to 99, or -1 for the average"},
		{o.async && o.sync, "only one of --async and --sync may be given"},
		{o.streaming && o.sync, "--streaming cannot be used with --sync"},
		{o.streaming && !o.grpc, "--streaming needs -i grpc"},
		{o.compression != "none" && !o.grpc, "--grpc-compression-algorithm needs -i grpc"},
		{generated && len(o.inputData) > 1, "--input-data zero or random cannot be combined with other input data"},
		{!o.collectMetrics && (o.given("metrics-url") || o.given("metrics-interval")), "--metrics-url and --metrics-interval need --collect-metrics"},
		{o.openAI && (o.endpoint == "" || len(o.inputData) == 0 || generated), "--service-kind openai needs --endpoint, such as v1/chat/completions, and an --input-data file"},
		{o.openAI && (o.grpc || o.sharedMemory || o.collectMetrics), "--service-kind openai cannot be used with -i grpc, --shared-memory or --collect-metrics"},
	} {
		if rule.broken {
			return errors.New(rule.message)
		}
	}
	return nil
}

// perf_analyzer's exit statuses.
const (
	exitUnstable = 2
	exitEmpty    = 3
	exitOther    = 99
)

type exitError struct {
	error
	status int
}

func (e exitError) ExitStatus() int { return e.status }
func (e exitError) Unwrap() error   { return e.error }

// withStatus gives an error that has no exit status the general one.
func withStatus(err error) error {
	if _, ok := errors.AsType[exitError](err); ok || err == nil {
		return err
	}
	return exitError{err, exitOther}
}
