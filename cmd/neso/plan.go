package main

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/neso/neso/perf/plan"
)

func init() {
	cmd := &cobra.Command{
		Use:   "plan",
		Short: "Predict latency and size a deployment",
		Long: `Predict latency and size a deployment.

A step over n requests takes alpha + beta*n ms, which fit finds from measurements.
solve and target are for an LLM server, and size is for a dynamic batcher.`,
	}
	cmd.AddCommand(
		planProblemCommand("solve", "Predict an LLM server's latency at a rate", plan.Solve),
		planProblemCommand("target", "Find the highest rate at which an LLM server meets its targets", plan.Target),
		planSizeCommand(), planFitCommand(), planServeCommand(),
	)
	root.AddCommand(cmd)
}

func planProblemCommand(name, short string, answer func(plan.Problem) (plan.Analysis, error)) *cobra.Command {
	var p plan.Problem
	cmd := planQuestion(name, short, &p, func() (any, error) { return answer(p) })
	flags := cmd.Flags()
	planLineFlags(flags, &p.Alpha, &p.Beta)
	flags.IntVar(&p.MaxBatchSize, "max-batch-size", 0, "the most requests that run together")
	flags.Float64Var(&p.AvgNumTokens, "avg-num-tokens", 0, "output tokens a request")
	flags.IntVar(&p.MaxQueueSize, "max-queue-size", 0, "the most requests that may wait; further ones are refused")
	if name == "solve" {
		flags.Float64Var(&p.RPM, "rpm", 0, "requests a minute")
	} else {
		flags.Float64Var(&p.TargetWait, "target-wait", 0, "the longest mean wait in the queue, in `seconds`")
		flags.Float64Var(&p.TargetITL, "target-itl", 0, "the longest mean time between tokens, in `ms`")
	}
	return cmd
}

func planSizeCommand() *cobra.Command {
	var (
		s    plan.Sizing
		page string
	)
	cmd := planQuestion("size", "Choose a dynamic batcher's batch size and replicas for a rate and a target", &s, func() (any, error) {
		d, err := plan.Size(s)
		if err == nil && page != "" {
			err = s.Page(d).WriteFile(page)
		}
		return d, err
	})
	flags := cmd.Flags()
	planLineFlags(flags, &s.Alpha, &s.Beta)
	flags.IntVar(&s.MaxBatchSize, "max-batch-size", 0, "the largest batch size to consider")
	flags.IntVar(&s.Instances, "instances", 1, "instances of the model in one replica")
	flags.Float64Var(&s.QueueDelay, "queue-delay", 0, "how long a request may wait for its batch to fill, in `ms`")
	flags.Float64Var(&s.Overhead, "overhead", 0, "a request's time outside the queue and the model, in `ms`")
	flags.Float64Var(&s.Rate, "rate", 0, "requests a second, over all replicas")
	flags.Float64Var(&s.TargetMean, "target-mean", 0, "the highest mean latency, in `ms`")
	flags.Float64Var(&s.TargetP99, "target-p99", 0, "the highest p99 latency, in `ms`")
	flags.StringVar(&page, "report", "", "plot latency against load in this HTML `file`")
	return cmd
}

func planLineFlags(flags *pflag.FlagSet, alpha, beta *float64) {
	flags.Float64Var(alpha, "alpha", 0, "the fixed time of a step, in `ms`")
	flags.Float64Var(beta, "beta", 0, "the time that each request adds to a step, in `ms`")
}

// planQuestion returns a command that fills question from a JSON file, then from its flags, and prints the answer.
func planQuestion(name, short string, question any, answer func() (any, error)) *cobra.Command {
	return &cobra.Command{
		Use:   name + " [FILE]",
		Short: short,
		Long:  short + ".\n\nFILE, or - for standard input, holds the JSON of POST /" + name + " or of `neso plan fit`. Flags override it.",
		Args:  cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			given := map[pflag.Value]string{}
			cmd.Flags().Visit(func(f *pflag.Flag) { given[f.Value] = f.Value.String() })
			for _, path := range args {
				if err := planRead(path, question); err != nil {
					return err
				}
			}
			for value, text := range given {
				if err := value.Set(text); err != nil {
					return err
				}
			}
			result, err := answer()
			if err != nil {
				return err
			}
			return planPrint(cmd, result)
		},
	}
}

func planRead(path string, question any) (err error) {
	file := os.Stdin
	if path != "-" {
		if file, err = os.Open(path); err != nil {
			return err
		}
		defer file.Close()
	}
	if err := plan.Decode(file, question); err != nil {
		return fmt.Errorf("%s: %w", file.Name(), err)
	}
	return nil
}

func planPrint(cmd *cobra.Command, result any) error {
	encoder := json.NewEncoder(cmd.OutOrStdout())
	encoder.SetIndent("", "  ")
	return encoder.Encode(result)
}

func planServeCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "serve", Short: "Answer POST /solve, /target and /size over HTTP", Args: cobra.NoArgs}
	host := cmd.Flags().String("host", "127.0.0.1", "the `address` to listen on; 0.0.0.0 for all")
	port := cmd.Flags().Int("port", 8080, "the port to listen on")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		listener, err := net.Listen("tcp", net.JoinHostPort(strings.Trim(*host, "[]"), strconv.Itoa(*port)))
		if err != nil {
			return err
		}
		fmt.Fprintf(cmd.ErrOrStderr(), "The planner listens on http://%s\n", listener.Addr())
		server, failed := &http.Server{Handler: plan.Handler(), ReadTimeout: 10 * time.Second}, make(chan error, 1)
		go func() { failed <- server.Serve(listener) }()
		select {
		case err := <-failed:
			return err
		case <-cmd.Context().Done():
			return server.Shutdown(context.WithoutCancel(cmd.Context()))
		}
	}
	return cmd
}
