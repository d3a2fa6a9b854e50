package main

import (
	"errors"
	"strconv"
	"time"

	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
	"github.com/neso/neso/gateway/observe"
)

func observeFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	logFlags(flags, &o.Observe)
	traceFlags(flags, &o.Observe)
	metrics := &o.Observe.Metrics
	address := endpoint(flags, "metrics", 8002)
	onByDefault(flags, &o.Observe.NoStatusPage, "allow-status-page", "serve the status page on the metrics port")
	onByDefault(flags, &metrics.NoCPU, "allow-cpu-metrics", "report the machine's processor and memory use")
	onByDefault(flags, &metrics.NoGPU, "allow-gpu-metrics", "report the GPUs' use")
	flags.Func("metrics-config", "a `SETTING=VALUE`: counter_latencies, summary_latencies, histogram_latencies or summary_quantiles; may be repeated", metrics.Set)
	interval := flags.Float64("metrics-interval-ms", 2000, "the shortest time over which processor use is measured")
	return func() error {
		o.Observe.Address, metrics.Interval = address(), time.Duration(*interval*float64(time.Millisecond))
		n := &o.Network
		o.Observe.HideReasons = len(n.Guard.Keys)+len(n.HTTP.Restricted)+len(n.GRPC.Restricted) > 0 || n.HTTP.TLS != nil || n.GRPC.TLS != nil
		return nil
	}
}

func logFlags(flags *pflag.FlagSet, o *observe.Options) {
	flags.StringVar(&o.Log.File, "log-file", "", "append the log to this `file` instead of stderr")
	flags.StringVar(&o.Log.Format, "log-format", "default", "the log's `format`: default, ISO8601 or json")
	onByDefault(flags, &o.Log.NoInfo, "log-info", "log information")
	onByDefault(flags, &o.Log.NoWarning, "log-warning", "log warnings")
	onByDefault(flags, &o.Log.NoError, "log-error", "log errors")
	flags.Func("log-verbose", "log details if the `level` is above 0", func(text string) error {
		var on boolValue
		level, err := strconv.ParseUint(text, 10, 32)
		if err != nil && on.Set(text) != nil {
			return errors.New("expected a whole number, true or false")
		}
		if o.Log.Verbose = uint32(level); on {
			o.Log.Verbose = 1
		}
		return nil
	})
	flags.StringVar(&o.AccessLog, "access-log", "", "append a line of JSON for each inference to this `file`; - is stdout")
}

func traceFlags(flags *pflag.FlagSet, o *observe.Options) {
	flags.StringVar(&o.Timeline, "trace-timeline", "", "write every request's queueing, batching and running to this `file`, for Perfetto")
	flags.Func("trace-config", "a `[MODE,]SETTING=VALUE` for tracing sampled requests, such as mode=opentelemetry or level=TIMESTAMPS; may be repeated", o.Trace.Set)
	for name, setting := range map[string]string{
		"trace-file": "triton,file", "trace-log-frequency": "triton,log-frequency", "trace-level": "level", "trace-rate": "rate", "trace-count": "count",
	} {
		flags.Func(name, "", func(value string) error { return o.Trace.Set(setting + "=" + value) })
		flags.Lookup(name).Hidden = true // Triton's older spelling
	}
}

// onByDefault defines one of Triton's booleans, for an option that is set to turn something off.
func onByDefault(flags *pflag.FlagSet, off *bool, name, usage string) {
	flags.Var(negated{(*boolValue)(off)}, name, usage)
}

type negated struct{ *boolValue }

func (n negated) String() string { return strconv.FormatBool(!bool(*n.boolValue)) }

func (n negated) Set(text string) error {
	err := n.boolValue.Set(text)
	*n.boolValue = !*n.boolValue
	return err
}
