package main

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/neso/neso/perf/analyzer"
)

func init() {
	var output string
	cmd := &cobra.Command{
		Use:     "report CSV... [-o FILE]",
		Short:   "Compare the results of `neso perf -f` or perf_analyzer in one HTML page",
		Example: "  neso report gpu.csv npu.csv -o out.html",
		Args:    cobra.MinimumNArgs(1),
		RunE: func(cmd *cobra.Command, paths []string) error {
			if strings.EqualFold(filepath.Ext(output), ".csv") {
				return fmt.Errorf("-o %s would put a page in place of results; name an .html file", output)
			}
			if err := analyzer.Compare(output, paths...); err != nil {
				return err
			}
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "Wrote", output)
			return err
		},
	}
	cmd.Flags().StringVarP(&output, "output", "o", "report.html", "the HTML `file` to write")
	root.AddCommand(cmd)
}
