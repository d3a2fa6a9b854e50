// Command neso is the inference server and its tools.
package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/neso/neso/backends/native"
	"github.com/neso/neso/gateway"
	"github.com/neso/neso/internal/interrupt"
)

// aliases are the names of links to this program, and the commands they stand for.
var aliases = map[string]string{"tritonserver": "serve", "perf_analyzer": "perf"}

// Each command's file adds it to root.
var root = &cobra.Command{
	Use:           "neso",
	Short:         "An inference server for Triton's clients and model repositories",
	SilenceUsage:  true,
	SilenceErrors: true,
}

func main() {
	gateway.Version = version()
	root.Version = gateway.Version
	root.AddCommand(workerCommand())
	completePaths(root)
	if command, ok := aliases[filepath.Base(os.Args[0])]; ok && !namesCommand(os.Args[1:]) {
		root.SetArgs(append([]string{command}, os.Args[1:]...))
		if alias, _, err := root.Find([]string{command}); err == nil {
			alias.Version = root.Version
		}
	}
	if err := root.ExecuteContext(interrupt.Context()); err != nil {
		fmt.Fprintln(os.Stderr, "neso:", err)
		if coded, ok := errors.AsType[exitError](err); ok {
			os.Exit(coded.ExitStatus())
		}
		os.Exit(1)
	}
}

// namesCommand is true when the program runs itself, which it may do from a copy under an alias's name.
func namesCommand(args []string) bool {
	return len(args) > 0 && slices.ContainsFunc(root.Commands(), func(c *cobra.Command) bool { return c.Name() == args[0] })
}

// version is what `make` stamped, or else the module's version, which `go install` records.
func version() string {
	if gateway.Version != "" {
		return gateway.Version
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "dev"
}

// completePaths has the shell offer only folders for a flag whose usage asks for one.
func completePaths(cmd *cobra.Command) {
	cmd.Flags().VisitAll(func(flag *pflag.Flag) {
		if kind, _ := pflag.UnquoteUsage(flag); kind == "folder" {
			cobra.CheckErr(cmd.MarkFlagDirname(flag.Name))
		}
	})
	for _, child := range cmd.Commands() {
		completePaths(child)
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
