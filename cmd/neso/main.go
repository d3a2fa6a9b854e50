// Command neso is the inference server and its tools.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/neso/neso/backends/native"
	"github.com/neso/neso/gateway"
)

// aliases are the names of links to this program, and the commands they stand for.
var aliases = map[string]string{"tritonserver": "serve", "perf_analyzer": "perf"}

// Each command's file adds it to root.
var root = &cobra.Command{
	Use:           "neso",
	Short:         "An inference server for Triton's clients and model repositories",
	Version:       cmp.Or(gateway.Version, "dev"),
	SilenceUsage:  true,
	SilenceErrors: true,
}

func main() {
	root.AddCommand(workerCommand())
	if command, ok := aliases[filepath.Base(os.Args[0])]; ok {
		root.SetArgs(append([]string{command}, os.Args[1:]...))
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the program at once
	if err := root.ExecuteContext(ctx); err != nil {
		fmt.Fprintln(os.Stderr, "neso:", err)
		if coded, ok := errors.AsType[exitError](err); ok {
			os.Exit(coded.ExitStatus())
		}
		os.Exit(1)
	}
}

// An exitError chooses the program's exit status.
type exitError interface {
	error
	ExitStatus() int
}

func workerCommand() *cobra.Command {
	return &cobra.Command{
		Use:    native.WorkerCommand + " RUNTIME",
		Hidden: true,
		Args:   cobra.ExactArgs(1),
		RunE:   func(_ *cobra.Command, args []string) error { return gateway.Work(args[0]) },
	}
}
