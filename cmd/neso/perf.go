package main

import (
	"fmt"

	"github.com/spf13/cobra"

	"github.com/neso/neso/internal/procs"
	"github.com/neso/neso/perf/analyzer"
)

func init() {
	cmd := &cobra.Command{
		Use:                "perf -m MODEL [flags]",
		Short:              "Measure a model's throughput and latency, with perf_analyzer's flags",
		DisableFlagParsing: true, // they are spelled as for getopt_long
		RunE: func(cmd *cobra.Command, args []string) error {
			options, err := analyzer.Parse(args)
			switch {
			case err != nil:
				return err
			case options.Help:
				return cmd.Help()
			case options.Version:
				_, err := fmt.Fprintln(cmd.OutOrStdout(), "neso perf version", root.Version)
				return err
			}
			go procs.Economise(cmd.Context())
			return analyzer.Run(cmd.Context(), options, root.Version, cmd.OutOrStdout(), cmd.ErrOrStderr())
		},
	}
	cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
		fmt.Fprintf(cmd.OutOrStdout(), "%s\n\nUsage:\n  %s\n\nFlags:\n%s", cmd.Short, cmd.UseLine(), analyzer.Usage())
	})
	root.AddCommand(cmd)
}
