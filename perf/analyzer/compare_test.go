package analyzer

import (
	"io"
	"path/filepath"
	"strings"
	"testing"

	"github.com/neso/neso/tests/harness"
)

const results = `Concurrency,Inferences/Second,Client Send,Network+Server Send/Recv,Server Queue,Server Compute Input,Server Compute Infer,Server Compute Output,Client Recv,p50 latency,p90 latency,p95 latency,p99 latency
2,40.5,101,423,19727,28,20618,104,0,41610,41742,41773,41791
1,45.25,91,383,50,29,21255,90,0,21158,21262,21283,59019
`

func TestCompare(t *testing.T) {
	dir := harness.Files(t, map[string]string{
		"gpu.csv":     results,
		"<b>.csv":     "\uFEFFRequest Rate;Inferences/Second;p50 latency\r\n100;90.5;2000\r\n\r\n",
		"damaged.csv": strings.Replace(results, "21255", "oops", 1),
	})
	output := filepath.Join(dir, "out.html")
	if err := Compare(output, filepath.Join(dir, "gpu.csv"), filepath.Join(dir, "<b>.csv")); err != nil {
		t.Fatal(err)
	}
	contains(t, read(t, output), "45.25 infer/s", "at concurrency 1, p99 59.02 ms", "Peak of &lt;b&gt;", "2.00× gpu", "Server Queue: 19.73 ms", "Throughput by request rate")
	err := Compare(output, filepath.Join(dir, "damaged.csv"))
	contains(t, err.Error(), "damaged.csv: line 3", "Server Compute Infer", "oops")
}

func FuzzResults(f *testing.F) {
	f.Add([]byte(results))
	f.Fuzz(func(t *testing.T, text []byte) {
		if c, err := parseCurve("run", text); err == nil {
			if err := page("", "", []curve{c}).Write(io.Discard); err != nil {
				t.Error(err)
			}
		}
	})
}
