package main

import (
	"path/filepath"
	"slices"
	"testing"

	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/tests/harness"
)

func TestOutputIsLaidOutAsPerfAnalyzers(t *testing.T) {
	peers := harness.Path(t, ".deps", "triton", "bin")
	triton, err := launch.Start(t.Context(), filepath.Join(peers, "tritonserver"), "--model-repository", "models")
	if err != nil {
		t.Fatal(err)
	}
	defer triton.Stop() //nolint:errcheck // how Triton ends is not under test
	for _, mode := range slices.Concat(modes, []struct{ name, flags string }{
		{"ensemble", "-m sleep_twice --percentile 80 --verbose-csv -l 60000 --request-distribution poisson --request-rate-range 20:21:5"},
	}) {
		t.Run(mode.name, func(t *testing.T) {
			var outcomes [2]outcome
			for i, program := range []string{harness.Program(t, "perf_analyzer"), filepath.Join(peers, "perf_analyzer")} {
				if outcomes[i], err = (&bench{scratch: t.TempDir()}).analyze(t.Context(), program, triton, 150, mode.flags+" -r 200"); err != nil {
					t.Fatal(err)
				}
			}
			if ours, theirs := outcomes[0].header(), outcomes[1].header(); ours != theirs {
				t.Errorf("our CSV header is\n%s\nand theirs\n%s", ours, theirs)
			}
			if ours, theirs := outcomes[0].layout(), outcomes[1].layout(); ours != theirs {
				t.Errorf("our console is\n%s\nand theirs\n%s", ours, theirs)
			}
		})
	}
}
