package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/neso/neso/perf/tune"
	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
)

func init() { root.AddCommand(tuneCommand()) }

func tuneCommand() *cobra.Command {
	var (
		o     = tune.Options{Inputs: workload.Options{Shapes: map[string]protocol.Shape{}}}
		page  string
		write bool
	)
	cmd := &cobra.Command{
		Use:   "tune MODEL --model-repository DIR [-- SERVE FLAGS]",
		Short: "Search for a model's fastest settings",
		Long: `Search runtimes, instances, threads, batch sizes and queue delays for the highest
throughput within a latency limit. Each setting is served from a scratch copy and
measured, and is discarded if its outputs differ from the baseline's.

The best config goes to standard output. The repository changes only with --write.`,
		Args: func(cmd *cobra.Command, args []string) error {
			if dash := cmd.ArgsLenAtDash(); dash >= 0 {
				args = args[:dash]
			}
			return cobra.ExactArgs(1)(cmd, args)
		},
		RunE: func(cmd *cobra.Command, args []string) error {
			self, err := os.Executable()
			if err != nil {
				return err
			}
			if _, err := os.Stat(filepath.Dir(page)); err != nil {
				return fmt.Errorf("--report: %w", err)
			}
			if slices.ContainsFunc(args[1:], func(arg string) bool { return strings.HasPrefix(arg, "--model-config-name") }) {
				return errors.New("--model-config-name would hide each setting from the server; only config.pbtxt can be tuned")
			}
			o.Model, o.Server, o.Progress = filepath.Clean(args[0]), append([]string{self, "serve"}, args[1:]...), cmd.ErrOrStderr()
			o.Inputs.Warn = func(format string, args ...any) { cmd.PrintErrf(format+"\n", args...) }
			result, err := tune.Run(cmd.Context(), o)
			if err != nil {
				return err
			}
			return errors.Join(tuneConclude(cmd, result, write), tuneReport(cmd, result, page))
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&o.Repository, "model-repository", "", "the repository's `folder`")
	flags.StringSliceVar(&o.With, "with", nil, "a `list` of other models that this one calls")
	flags.FuncP("latency-limit", "l", "the highest `latency` at --percentile, such as 50ms (default: none)", func(text string) (err error) {
		if _, err := strconv.ParseFloat(text, 64); err == nil { // as perf's -l
			text += "ms"
		}
		o.LatencyLimit, err = time.ParseDuration(text)
		return err
	})
	flags.Float64Var(&o.Percentile, "percentile", 99, "the percentile of latency that is limited")
	flags.DurationVar(&o.Budget, "budget", 5*time.Minute, "how long the search may take")
	flags.DurationVar(&o.Window, "window", time.Second, "the shortest measurement")
	flags.IntVar(&o.Rounds, "rounds", 3, "how often the leaders are measured again")
	flags.Float64Var(&o.Tolerance, "tolerance", 1e-3, "how far a float output may be from the baseline's, absolute plus relative; inf compares nothing")
	flags.BoolVar(&o.Exhaustive, "exhaustive", false, "try every setting, as far as the budget allows")
	flags.StringSliceVar(&o.Space.Backends, "backends", nil, "a `list` of runtimes to try (default: all that can load the model)")
	flags.IntSliceVar(&o.Space.Instances, "instances", nil, "a `list` of instance counts to try")
	flags.IntSliceVar(&o.Space.Threads, "threads", nil, "a `list` of threads for each instance")
	flags.IntSliceVar(&o.Space.BatchSizes, "batch-sizes", nil, "a `list` of batch sizes to try")
	flags.DurationSliceVar(&o.Space.Delays, "queue-delays", nil, "a `list` of queue delays to try, such as 0,500us,2ms")
	flags.IntVarP(&o.Inputs.Batch, "request-batch", "b", 1, "rows in each request")
	flags.StringArrayVar(&o.InputData, "input-data", nil, "a JSON `file` or a folder of requests, as for perf (default: random)")
	flags.Func("shape", "an input's shape without the batch, as `NAME:d,d`; may be repeated", func(text string) error {
		name, shape, err := workload.ParseShape(text)
		o.Inputs.Shapes[name] = shape
		return err
	})
	flags.StringVar(&page, "report", "", "show the trade-off in this HTML `file`")
	flags.BoolVar(&write, "write", false, "make the best config the model's own, keeping the old one beside it")
	cobra.CheckErr(cmd.MarkFlagRequired("model-repository"))
	return cmd
}

func tuneConclude(cmd *cobra.Command, r *tune.Result, write bool) error {
	cmd.PrintErr("\n", r.Summary())
	if !r.Best.Within {
		return fmt.Errorf("no setting meets the latency limit; the nearest takes %v", r.Best.Latency.Round(time.Microsecond))
	}
	fmt.Fprint(cmd.OutOrStdout(), config.Format(r.Config))
	if cmd.Context().Err() != nil {
		return errors.New("interrupted: that is the best config so far, and the repository is unchanged")
	}
	if !write || r.Best.Setting == (tune.Setting{}) {
		return nil
	}
	backup, err := r.Write()
	if backup != "" && err == nil {
		cmd.PrintErrln("The config is written, and the old one is kept as", backup)
	}
	return err
}

func tuneReport(cmd *cobra.Command, r *tune.Result, path string) error {
	if path == "" {
		return nil
	}
	cmd.PrintErrln("Report:", path)
	return r.Page().WriteFile(path)
}
