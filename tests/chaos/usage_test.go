package chaos

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/prometheus/common/expfmt"
	prometheus "github.com/prometheus/common/model"
	"github.com/prometheus/procfs"

	"github.com/neso/neso/tests/harness"
)

// A usage is what a server holds.
type usage struct {
	goroutines, files, workers int
	// In MiB. Memory includes the workers and the slabs, each page counted once.
	heap, memory int
}

func (u usage) String() string {
	return fmt.Sprintf("%d goroutines, %d files, %d workers, a heap of %d MiB, %d MiB in all", u.goroutines, u.files, u.workers, u.heap, u.memory)
}

// metrics returns each gauge's values.
func metrics(t *testing.T, s *harness.Server) map[string][]float64 {
	resp, err := http.Get("http://" + s.Metrics + "/metrics")
	if err != nil {
		t.Error(err)
		return nil
	}
	defer resp.Body.Close()
	parser := expfmt.NewTextParser(prometheus.UTF8Validation)
	families, err := parser.TextToMetricFamilies(resp.Body)
	if err != nil {
		t.Error(err)
	}
	values := map[string][]float64{}
	for name, family := range families {
		for _, metric := range family.Metric {
			values[name] = append(values[name], metric.GetGauge().GetValue())
		}
	}
	return values
}

// workers returns the server's children.
func workers(t *testing.T, s *harness.Server) []procfs.Proc {
	all, err := procfs.AllProcs()
	if err != nil {
		t.Error(err)
	}
	return slices.DeleteFunc(all, func(p procfs.Proc) bool {
		stat, err := p.Stat()
		return err != nil || stat.PPID != s.Process.Pid
	})
}

func measure(t *testing.T, s *harness.Server) usage {
	values, children := metrics(t, s), workers(t, s)
	self, err := procfs.NewProc(s.Process.Pid)
	if err != nil || values == nil {
		t.Fatalf("the server is gone:\n%s", s.Log())
	}
	u := usage{goroutines: int(values["go_goroutines"][0]), files: int(values["process_open_fds"][0]), workers: len(children)}
	u.heap = int(values["go_memstats_next_gc_bytes"][0]) >> 20 // follows the live heap, not the garbage
	for _, p := range append(children, self) {
		rollup, _ := p.ProcSMapsRollup() // a worker may have just ended
		u.memory += int(rollup.Pss >> 20)
	}
	return u
}

// checkLevel wants an idle server to return to the goroutines, files and workers that it
// began with, and to hold little more memory than in the first half of the run.
func checkLevel(t *testing.T, name string, s *harness.Server, history []usage) {
	const slack = 10 // for idle connections and pollers
	first, level := history[0], usage{}
	for _, u := range history[:len(history)/2+1] {
		level.heap, level.memory = max(level.heap, u.heap), max(level.memory, u.memory)
	}
	for start := time.Now(); ; time.Sleep(time.Second) {
		u := measure(t, s)
		if u.goroutines <= first.goroutines+slack && u.files <= first.files+slack && u.workers == first.workers &&
			u.heap <= level.heap*5/4+16 && u.memory <= level.memory*5/4+32 {
			t.Logf("at rest, %s: %v", name, u)
			return
		}
		if time.Since(start) > patience {
			t.Errorf("the %s did not level off: it holds %v", name, u)
			return
		}
	}
}
