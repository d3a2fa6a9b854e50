package plan

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/neso/neso/protocol/pb"
)

const (
	sweepCSV = `Runtime,Model,Input Sequence Length,Output Sequence Length,Concurrency,Mean TPOT
vLLM,m,128,100,1,20
vLLM,m,128,100,4,23
vLLM,m,128,300,16,35
vLLM,m,128,1,16,NA
`
	// Batches of 1, 4 and 8 take 6, 9 and 13 ms.
	perfCSV = `Concurrency,Inferences/Second,Client Send,Network+Server Send/Recv,Server Queue,Server Compute Input,Server Compute Infer,Server Compute Output,Client Recv
1,160,50,190,10,100,5800,100,10
8,444.444,50,300,8000,100,8800,100,10
16,615.385,50,400,12000,100,12800,100,10
`
)

func TestFitCSV(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		want Fit
	}{
		"a sweep":         {sweepCSV, Fit{Alpha: 19, Beta: 1, MaxBatchSize: 16, AvgNumTokens: 166.667}},
		"a perf run":      {perfCSV, Fit{Alpha: 5, Beta: 1, MaxBatchSize: 8, Overhead: 0.25}},
		"a spreadsheet's": {"My run;;\r\n\r\n" + strings.NewReplacer(",", ";", ".", ",", "\n", ";\r\n").Replace(perfCSV) + ";;;\r\n", Fit{Alpha: 5, Beta: 1, MaxBatchSize: 8, Overhead: 0.25}},
		"two deployments": {"Number of Deployments,Input Sequence Length,Output Sequence Length,Concurrency,Mean TPOT\n2,8,8,2,20\n2,8,8,8,23", Fit{Alpha: 19, Beta: 1, MaxBatchSize: 4, AvgNumTokens: 8}},
	} {
		t.Run(name, func(t *testing.T) {
			got, err := FitCSV([]byte(c.text), CSVOptions{})
			if err != nil || got.MaxBatchSize != c.want.MaxBatchSize {
				t.Fatalf("got %+v, %v", got, err)
			}
			near(t, "alpha", got.Alpha, c.want.Alpha, 1e-4)
			near(t, "beta", got.Beta, c.want.Beta, 1e-4)
			near(t, "overhead", got.Overhead, c.want.Overhead, 1e-4)
			near(t, "avgNumTokens", got.AvgNumTokens, c.want.AvgNumTokens, 1e-4)
		})
	}
}

func TestFitCSVRefusals(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\n1,2": `no line is a CSV header with the column "Concurrency"`,
		strings.Replace(perfCSV, "Concurrency", "Request Rate", 1):              "measure with --concurrency-range",
		strings.Replace(perfCSV, "444.444", `"444,444"`, 1):                     `line 3: Inferences/Second is "444,444"`,
		strings.Replace(perfCSV, "444.444", "444,444", 1):                       "line 3 has 10 cells",
		strings.Replace(perfCSV, "Server Compute Infer", "Other", 1):            `no column "Server Compute Infer"`,
		strings.NewReplacer(",1,20", ",16,20", ",4,", ",16,").Replace(sweepCSV): "alpha cannot be told from beta",
		strings.Split(perfCSV, "\n")[0]:                                         "no measurements",
	} {
		if _, err := FitCSV([]byte(text), CSVOptions{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func TestFitStatisticsWeighsBatchesByTheirCount(t *testing.T) {
	c := &pb.ModelConfig{
		MaxBatchSize: 16, InstanceGroup: []*pb.ModelInstanceGroup{{Count: 1}, {Count: 2, Gpus: []int32{0, 1}}},
		SchedulingChoice: &pb.ModelConfig_DynamicBatching{DynamicBatching: &pb.ModelDynamicBatching{MaxQueueDelayMicroseconds: 500}},
	}
	stats := &pb.ModelStatistics{}
	if _, err := fitStatistics(c, stats); err == nil || !strings.Contains(err.Error(), "has run nothing yet") {
		t.Errorf("with no batches: %v", err)
	}
	for _, b := range [][3]uint64{{1, 6, 5000}, {8, 13, 5000}, {3, 50, 1}} {
		stats.BatchStats = append(stats.BatchStats, &pb.InferBatchStatistics{BatchSize: b[0], ComputeInfer: &pb.StatisticDuration{Count: b[2], Ns: b[1] * b[2] * 1e6}})
	}
	f, err := fitStatistics(c, stats)
	if err != nil || f.Instances != 5 || f.QueueDelay != 0.5 || f.MaxBatchSize != 16 {
		t.Fatalf("got %+v, %v", f, err)
	}
	near(t, "alpha", f.Alpha, 5, 0.01)
	near(t, "beta", f.Beta, 1, 0.01)
}

func FuzzFitCSV(f *testing.F) {
	f.Add(sweepCSV)
	f.Add(perfCSV)
	f.Fuzz(func(t *testing.T, text string) {
		fit, err := FitCSV([]byte(text), CSVOptions{})
		if _, unprintable := json.Marshal(fit); err == nil && (unprintable != nil || fit.Alpha < 0 || fit.Beta < 0) {
			t.Errorf("accepted %+v", fit)
		}
	})
}
