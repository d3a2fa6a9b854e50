// Package perf_test runs the Go client and the load generator against real servers.
package perf_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/tests/harness"
)

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}

func TestClientGetsTheSameFromBothServersOverBothProtocols(t *testing.T) {
	t.Parallel()
	models := harness.Path(t, "perf", "bench", "peers", "models")
	triton := must(launch.Start(t.Context(), harness.Path(t, ".deps", "triton", "bin", "tritonserver"), "--model-repository", models, "--model-control-mode=explicit"))(t)
	defer triton.Stop() //nolint:errcheck // how Triton ends is not under test
	neso := harness.Serve(t, models, "--model-control-mode=explicit", "--allow-client-shm=true")
	for name, address := range map[string]string{"triton http": "http://" + triton.HTTP, "triton grpc": triton.GRPC, "neso http": "http://" + neso.HTTP, "neso grpc": neso.GRPC} {
		t.Run(name, func(t *testing.T) { exercise(t, address) })
	}
}

func exercise(t *testing.T, address string) {
	ctx, client := t.Context(), must(kserve.Dial(address))(t)
	defer client.Close()
	check := func(what string, ok bool) {
		t.Helper()
		if !ok {
			t.Error(what, "is wrong")
		}
	}
	must(0, client.LoadModel(ctx, "echo", kserve.Override{}))(t)
	config := must(client.ModelConfig(ctx, "echo", ""))(t)
	config.MaxBatchSize++
	must(0, client.LoadModel(ctx, "echo", kserve.Override{Config: config}))(t)
	check("the overridden config", must(client.ModelConfig(ctx, "echo", "1"))(t).MaxBatchSize == config.MaxBatchSize)
	check("health", must(client.ServerLive(ctx))(t) && must(client.ServerReady(ctx))(t) && must(client.ModelReady(ctx, "echo", ""))(t))
	check("server metadata", slices.Contains(must(client.ServerMetadata(ctx))(t).Extensions, "statistics"))
	check("model metadata", slices.Equal(must(client.ModelMetadata(ctx, "echo", ""))(t).Inputs[0].Shape, []int64{-1, -1}))
	check("the index", must(client.RepositoryIndex(ctx, true))(t)[0].Name == "echo")

	values := slices.Repeat([]float32{0.5, -1, 3}, 30_000)
	req := &protocol.Request{Model: "echo", Inputs: []protocol.Tensor{kserve.Tensor("INPUT0", protocol.Shape{1, int64(len(values))}, values)}}
	before := must(client.ModelStatistics(ctx, "echo", ""))(t)[0].InferenceStats.Success.GetCount()
	for _, option := range []kserve.Option{kserve.WithJSONInputs(), kserve.WithCompression("gzip"), kserve.WithCompression("deflate"), kserve.WithDedicatedConnections(1)} {
		other := must(kserve.Dial(address, option))(t)
		check("an output", slices.Equal(must(kserve.Values[float32](must(other.Infer(ctx, req))(t), "OUTPUT0"))(t), values))
		other.Close()
	}
	check("the statistics", must(client.ModelStatistics(ctx, "", ""))(t)[0].InferenceStats.Success.Count >= before+3) // Triton counts after it answers

	memory := must(client.Share(ctx, 16))(t)
	copy(memory.Data, "12345678")
	must(client.Infer(ctx, &protocol.Request{Model: "echo",
		Inputs:  []protocol.Tensor{{Name: "INPUT0", Type: protocol.FP32, Shape: protocol.Shape{1, 2}, Region: memory.Region(0, 8)}},
		Outputs: []protocol.Output{{Name: "OUTPUT0", Region: memory.Region(8, 8)}},
	}))(t)
	check("shared memory", string(memory.Data[8:]) == "12345678" && must(client.SharedMemoryStatus(ctx, ""))(t)[memory.Region(0, 0).Name].GetByteSize() == 16)
	must(0, memory.Close(ctx))(t)
	check("unregistering", len(must(client.SharedMemoryStatus(ctx, ""))(t)) == 0)
	must(0, client.UnloadModel(ctx, "echo", true))(t)
}

func TestPerfAnalyzerLinkAgainstNeso(t *testing.T) {
	t.Parallel()
	repository := harness.Add(t, "shapes")
	must(0, os.CopyFS(filepath.Join(repository, "echo"), os.DirFS(harness.Path(t, "perf", "bench", "peers", "models", "echo"))))(t)
	server := harness.Serve(t, repository, "--allow-client-shm=true")
	data := filepath.Join(harness.Files(t, map[string]string{"in.json": `{"data":[{"INPUT0":[1,2]},{"INPUT0":[3]}],"validation_data":[{"OUTPUT0":[1,2]},{"OUTPUT0":[3]}]}`}), "in.json")
	overHTTP, overGRPC := " -u "+server.HTTP, " -i grpc -u "+server.GRPC
	for _, c := range []struct {
		flags, says string
		status      int
	}{
		// The output is larger than perf_analyzer's default region.
		{"-m yolov11 --shape IMAGE:3,480,480 --request-rate-range=100:110:10 --max-threads 32 --shared-memory system" + overHTTP, "Request Rate: 110, throughput", 0},
		{"-m echo --concurrency-range 4 --shared-memory system --input-data " + data + overGRPC, "Successful request count: 8", 0},
		{"-m echo --streaming --input-data " + data + overGRPC, "Successful request count: 8", 0},
		{"-m echo --output-tensor-format json --input-data " + data + overHTTP, "Successful request count: 8", 0},
		{"-m nothing" + overGRPC, "failed to get model metadata", 99},
	} {
		out, err := harness.Try(t, append([]string{harness.Program(t, "perf_analyzer"), "--request-count=8"}, strings.Fields(c.flags)...)...)
		status := 0
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			status = exit.ExitCode()
		}
		if status != c.status || !strings.Contains(out, c.says) {
			t.Errorf("%s: status %d\n%s", c.flags, status, out)
		}
	}
	if regions := must(server.Client().SharedMemoryStatus(t.Context(), ""))(t); len(regions) > 0 {
		t.Errorf("regions were left behind: %v", regions)
	}
}
