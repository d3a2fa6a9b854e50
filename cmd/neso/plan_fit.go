package main

import (
	"errors"
	"fmt"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/internal/textfile"
	"github.com/neso/neso/perf/plan"
)

func planFitCommand() *cobra.Command {
	var (
		o                       plan.CSVOptions
		address, model, version string
	)
	fit := func(cmd *cobra.Command, args []string) (plan.Fit, error) {
		if (len(args) == 0) == (model == "") {
			return plan.Fit{}, errors.New("give either a CSV file or --model")
		}
		if model == "" {
			text, err := textfile.Read(args[0])
			if err != nil {
				return plan.Fit{}, err
			}
			return plan.FitCSV(text, o)
		}
		if !strings.Contains(address, "://") { // as for `neso perf`
			address = "http://" + address
		}
		client, err := kserve.Dial(address, kserve.WithTimeout(30*time.Second))
		if err != nil {
			return plan.Fit{}, err
		}
		defer client.Close()
		return plan.FitServer(cmd.Context(), client, model, version)
	}
	cmd := &cobra.Command{
		Use:   "fit FILE.csv | --model NAME",
		Short: "Find alpha and beta from a live server, a perf CSV or a sweep's results",
		Long: `Find alpha and beta from a live server's statistics, the CSV of a perf run over
several concurrencies, or a sweep's results.csv.

The JSON on standard output is input for size or, from a sweep, for solve and
target. Standard error shows how well the line fits.`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			f, err := fit(cmd, args)
			if err != nil {
				return err
			}
			table := tabwriter.NewWriter(cmd.ErrOrStderr(), 0, 0, 2, ' ', tabwriter.AlignRight)
			fmt.Fprintln(table, "batch\tsamples\tmeasured ms\tfitted ms\t")
			for _, p := range f.Points {
				fmt.Fprintf(table, "%.4g\t%.0f\t%.3f\t%.3f\t\n", p.Size, p.Weight, p.Time, f.Alpha+f.Beta*p.Size)
			}
			return errors.Join(table.Flush(), planPrint(cmd, f))
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&model, "model", "m", "", "fit the statistics of the model with this `name`")
	flags.StringVarP(&version, "model-version", "x", "", "the model's `version` (default: the highest)")
	flags.StringVarP(&address, "url", "u", "localhost:8000", "the server's HTTP `address`, or a URL: http, https, grpc or grpcs")
	flags.IntVar(&o.Instances, "instances", 1, "instances that the model had in a perf run")
	flags.IntVar(&o.InputLength, "input-length", 0, "use only a sweep's rows with this input length")
	flags.IntVar(&o.OutputLength, "output-length", 0, "use only a sweep's rows with this output length")
	return cmd
}
