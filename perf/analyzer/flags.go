package analyzer

import (
	"fmt"
	"io"
	"math"
	"slices"
	"strings"

	"github.com/spf13/pflag"

	"github.com/neso/neso/protocol"
)

// unsupported holds perf_analyzer's other flags, and what to do instead.
var unsupported = map[string]string{
	"fixed-schedule":             "use --request-intervals",
	"session-concurrency":        "use `neso sweep` for LLM servers",
	"periodic-concurrency-range": "use --concurrency-range",
	"request-period":             "use --concurrency-range",
	"trace-level":                "set tracing on the server",
	"trace-rate":                 "set tracing on the server",
	"trace-count":                "set tracing on the server",
	"trace-file":                 "set tracing on the server",
	"log-frequency":              "set tracing on the server",
	"model-signature-name":       "it is for TensorFlow Serving",
	"triton-server-directory":    "start the server, and give its address with -u",
	"model-repository":           "start the server, and give its address with -u",
	"grpc-method":                "only KServe's gRPC service can be tested",
	"proto":                      "only KServe's gRPC service can be tested",
	"enable-mpi":                 "start one process for each model",
	"data-directory":             "use --input-data",
	"t":                          "use --concurrency-range",
	"c":                          "use --concurrency-range",
	"d":                          "use --concurrency-range",
	"z":                          "use --input-data zero",
}

// Parse reads a command line as getopt_long would. Its error has an exit status.
func Parse(args []string) (*Options, error) {
	o := &Options{}
	flags := o.flags()
	err := flags.Parse(args)
	o.given, o.strayed = flags.Changed, flags.Args()
	flags.Visit(func(f *pflag.Flag) {
		if advice, ok := unsupported[f.Name]; ok {
			err = fmt.Errorf("perf_analyzer's %s%s is not supported: %s", pick(len(f.Name) == 1, "-", "--"), f.Name, advice)
		}
	})
	if err == nil && !o.Help && !o.Version {
		err = o.check()
	}
	return o, withStatus(err)
}

// Usage lists the flags.
func Usage() string { return new(Options).flags().FlagUsagesWrapped(120) }

func (o *Options) flags() *pflag.FlagSet {
	f := pflag.NewFlagSet("perf", pflag.ContinueOnError)
	f.SetOutput(io.Discard)
	f.SortFlags = false
	o.generalFlags(f)
	var ours []string // these are new, or have only a letter in perf_analyzer
	f.VisitAll(func(flag *pflag.Flag) { ours = append(ours, flag.Name) })
	o.loadFlags(f)
	o.measurementFlags(f)
	o.inputFlags(f)
	o.outputFlags(f)
	o.connection.flags(f)
	for name := range unsupported {
		flag := f.VarPF(new(ignored), name, pick(len(name) == 1, name, ""), "")
		flag.Hidden, flag.NoOptDefVal = true, "given"
	}
	// As with getopt_long, a long flag may be cut short while it stays unique.
	var theirs []string
	f.VisitAll(func(flag *pflag.Flag) {
		if !slices.Contains(ours, flag.Name) {
			theirs = append(theirs, flag.Name)
		}
	})
	f.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		matches := slices.DeleteFunc(slices.Clone(theirs), func(full string) bool { return !strings.HasPrefix(full, name) })
		if len(matches) == 1 && !slices.Contains(ours, name) {
			name = matches[0]
		}
		return pflag.NormalizedName(name)
	})
	return f
}

func (o *Options) generalFlags(f *pflag.FlagSet) {
	f.StringVarP(&o.modelName, "model", "m", "", "the model's `name` (required)")
	f.StringVarP(&o.modelVersion, "model-version", "x", "", "its `version` (default the highest)")
	f.StringVarP(&o.url, "url", "u", "", "the server's `address` (default localhost:8000, or localhost:8001 for gRPC)")
	choose(f, "protocol", "i", "the protocol", func(v string) { o.grpc = v == "grpc" }, "http", "grpc")
	f.FuncP("header", "H", "add a header, `name:value`, to each request", o.addHeader)
	number(f, &o.inputs.Batch, "batch-size", "b", 1, 1, 1<<20, "items in each request")
	f.Func("timeout", "count a request as failed after this `time`, such as 500ms or 30s", o.setTimeout)
	f.StringVarP(&o.csvFile, "latency-report-file", "f", "", "write the results to a CSV `file`")
	f.StringVar(&o.reportFile, "report", "", "draw the results in an HTML `file`")
	f.CountVarP(&o.verbose, "verbose", "v", "print each window; twice, also the request")
	f.BoolVarP(&o.Help, "help", "h", false, "print this")
}

func (o *Options) loadFlags(f *pflag.FlagSet) {
	o.concurrency, o.rate, o.firstID, o.endID = span{1, 1, 1, false}, span{1, 1, 1, false}, 1, math.MaxUint32
	f.Func("concurrency-range", "requests in flight, `start:end:step` (default 1:1:1); an end of 0 runs until -l is met",
		func(text string) error { return o.concurrency.parse(text, true) })
	f.Func("request-rate-range", "requests a second, `start:end:step`", func(text string) error { return o.rate.parse(text, false) })
	choose(f, "request-distribution", "", "how requests at a rate are spaced", func(v string) { o.distribution = v }, "constant", "poisson")
	f.StringVar(&o.intervalsFile, "request-intervals", "", "a `file` of microseconds between requests, one a line")
	f.BoolVar(&o.binarySearch, "binary-search", false, "bisect the range for the highest load within -l")
	number(f, &o.maxThreads, "max-threads", "", 4, 1, maxInFlight, "most requests in flight at a rate, unless asynchronous")
	f.BoolVarP(&o.async, "async", "a", false, "hold the rate however many requests are in flight")
	f.BoolVar(&o.sync, "sync", false, "keep to --max-threads (the default, except for sequences)")
	f.BoolVar(&o.streaming, "streaming", false, "use gRPC streams, as decoupled models need")
	number(f, &o.openSequences, "num-of-sequences", "", 4, 1, maxInFlight, "sequences open at once at a rate")
	number(f, &o.sequenceLength, "sequence-length", "", 20, 1, math.MaxInt32, "requests in a sequence, unless the input data says")
	number(f, &o.lengthVariation, "sequence-length-variation", "", 20, 0, 1e6, "how far lengths vary, in percent")
	f.Func("sequence-id-range", "the IDs to use, `start:end`, short of the end (default 1:)", o.setIDs)
	f.Bool("serial-sequences", false, "always so: a sequence has one request in flight")
	choose(f, "service-kind", "", "the server's API", func(v string) { o.openAI = v == "openai" }, "triton", "openai")
	f.StringVar(&o.endpoint, "endpoint", "", "the OpenAI `path`, such as v1/chat/completions")
}

func (o *Options) measurementFlags(f *pflag.FlagSet) {
	choose(f, "measurement-mode", "", "what ends a window", func(v string) { o.countWindows = v == "count_windows" }, "time_windows", "count_windows")
	number(f, &o.windowMillis, "measurement-interval", "p", 5000, 1, math.MaxInt32, "a time window lasts 1.2 times this many milliseconds")
	number(f, &o.windowCount, "measurement-request-count", "", 50, 1, math.MaxInt32, "fewest requests in a count window")
	number(f, &o.stability, "stability-percentage", "s", 10, 0, 1e9, "how far three windows may differ and count as stable")
	number(f, &o.maxTrials, "max-trials", "r", 10, 1, math.MaxInt32, "most windows at one level")
	number(f, &o.percentile, "percentile", "", -1, -1, 99, "judge latency by this percentile, or at -1 by the average")
	number(f, &o.limitMillis, "latency-threshold", "l", 0, 0, math.MaxInt32, "stop where latency reaches this many milliseconds; 0 is never")
	number(f, &o.requests, "request-count", "", 0, 0, math.MaxInt32, "measure exactly this many requests, without windows")
	number(f, &o.warmup, "warmup-request-count", "", 0, 0, math.MaxInt32, "requests to send before measuring")
}

func (o *Options) inputFlags(f *pflag.FlagSet) {
	o.inputs.Shapes = map[string]protocol.Shape{}
	f.Func("shape", "an input's sizes without the batch, `name:d,d`; may be repeated", o.addShape)
	f.StringArrayVar(&o.inputData, "input-data", nil, "random (the default), zero, a folder or a JSON `file`; may be repeated")
	number(f, &o.inputs.StringLength, "string-length", "", 128, 1, math.MaxInt32, "length of random strings")
	f.StringVar(&o.inputs.StringData, "string-data", "", "the `text` of every string")
	f.Func("request-parameter", "add a parameter, `name:value:type`, whose type is bool, int or string", o.addParameter)
	choose(f, "input-tensor-format", "", "how inputs travel over HTTP", func(v string) { o.inputFormat = v }, "binary", "json")
	choose(f, "output-tensor-format", "", "how outputs travel over HTTP", func(v string) { o.outputFormat = v }, "binary", "json")
	choose(f, "shared-memory", "", "pass tensors in shared memory", func(v string) { o.sharedMemory = v == "system" }, "none", "system")
	number(f, &o.outputSize, "output-shared-memory-size", "", 0, 0, 1<<40, "bytes for each item of an output of dynamic size (default: found by a trial request)")
}

func (o *Options) outputFlags(f *pflag.FlagSet) {
	f.BoolVar(&o.verboseCSV, "verbose-csv", false, "add more columns to the CSV")
	f.StringVar(&o.exportFile, "profile-export-file", "", "write every request and response to a new JSON `file`")
	f.StringSliceVar(&o.composing, "bls-composing-models", nil, "also report the `models` that this one calls, each name or name:version")
	f.BoolVar(&o.collectMetrics, "collect-metrics", false, "report the server's GPU metrics")
	f.StringVar(&o.metricsURL, "metrics-url", "", "their `address` (default the server's host, :8002/metrics)")
	number(f, &o.metricsMillis, "metrics-interval", "", 1000, 1, math.MaxInt32, "milliseconds between readings")
	f.BoolVar(&o.Version, "version", false, "print the version")
}
