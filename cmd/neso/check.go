package main

import (
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/neso/neso/gateway"
)

func init() { root.AddCommand(checkCommand()) }

func checkCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "check REPOSITORY...", Short: "Report the mistakes in model repositories, without serving them", Args: cobra.MinimumNArgs(1)}
	var o gateway.Options
	finish := configFlags(cmd.Flags(), &o)
	cmd.RunE = func(cmd *cobra.Command, roots []string) error {
		if err := finish(); err != nil {
			return err
		}
		here, err := os.Getwd()
		if err != nil {
			return err
		}
		o.Models.Roots = roots
		models, problems, err := gateway.Check(cmd.Context(), o.Models)
		for _, p := range problems {
			p.File = strings.TrimPrefix(p.File, here+"/")
			fmt.Fprintln(cmd.OutOrStdout(), p)
		}
		switch {
		case err != nil:
			return err
		case models == 0:
			return fmt.Errorf("no models in %s: a repository holds MODEL/config.pbtxt or MODEL/1/", strings.Join(roots, ", "))
		case len(problems) > 0:
			return fmt.Errorf("models: %d, problems: %d", models, len(problems))
		}
		fmt.Fprintf(cmd.OutOrStdout(), "models: %d, problems: 0\n", models)
		return nil
	}
	return cmd
}
