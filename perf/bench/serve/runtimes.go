package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/neso/neso/protocol"
)

var (
	python = flag.String("python", "", "a Python with onnxruntime and openvino")
	yolo   = flag.String("yolo", "", "YOLO11n with free shapes, as ONNX")
	miniLM = flag.String("minilm", "", "all-MiniLM-L6-v2, as ONNX")
)

// runtimes compares a served model with the same library called in a loop, each on one thread.
func runtimes(ctx context.Context, scratch string) (err error) {
	if !selected("runtimes") {
		return nil
	}
	image := []protocol.Tensor{protocol.NewTensor("images", protocol.FP32, protocol.Shape{1, 3, 384, 640}, slices.Repeat([]float32{1}, 3*384*640))}
	var text []protocol.Tensor
	for _, name := range []string{"input_ids", "attention_mask", "token_type_ids"} {
		text = append(text, protocol.NewTensor(name, protocol.Int64, protocol.Shape{1, 128}, slices.Repeat([]int64{1}, 128)))
	}
	fmt.Println("\n| Model, runtime | Served, runs/s | In a loop | Share |\n|---|--:|--:|--:|")
	for _, runtime := range []string{"onnxruntime", "openvino"} {
		err = errors.Join(err, overhead(ctx, scratch, "YOLO11n", *yolo, runtime, image), overhead(ctx, scratch, "MiniLM", *miniLM, runtime, text))
	}
	return err
}

func overhead(ctx context.Context, scratch, name, file, runtime string, inputs []protocol.Tensor) error {
	if _, err := os.Stat(file); err != nil {
		fmt.Printf("| %s, %s | no model file | | |\n", name, runtime)
		return nil //nolint:nilerr // real weights are optional
	}
	_, libraries, err := loop(ctx, file, runtime, 0.1, inputs)
	dir := filepath.Join(scratch, name+runtime, "m")
	config := fmt.Sprintf(`backend: %q default_model_filename: "model.onnx" max_batch_size: 1 instance_group { count: 1 }
		parameters { key: %q value { string_value: "1" } }`, runtime, map[string]string{"onnxruntime": "intra_op_thread_count", "openvino": "INFERENCE_NUM_THREADS"}[runtime])
	if err := errors.Join(err, os.MkdirAll(dir+"/1", 0o777), os.Symlink(file, dir+"/1/model.onnx"), os.WriteFile(dir+"/config.pbtxt", []byte(config), 0o666)); err != nil {
		return err
	}
	t := &target{payload: &payload{row: row{wire: grpcUnary, inFlight: 2}, requests: 1}, scratch: scratch}
	defer t.stop()
	if err := errors.Join(t.frameGRPC(&protocol.Request{Model: "m", Inputs: inputs}), t.add(ctx, *neso, filepath.Dir(dir), "--backend-directory", libraries)); err != nil {
		return err
	}
	var served, looped []float64
	for length := time.Duration(0); len(served) <= *runs; length = time.Duration(*seconds) * time.Second {
		res, _, err := t.h2load(ctx, length)
		rate, _, loopErr := loop(ctx, file, runtime, length.Seconds(), inputs)
		if err := errors.Join(err, loopErr); err != nil {
			return err
		}
		t.rate, served, looped = res.rate, append(served, res.rate), append(looped, rate)
	}
	if counts, err := t.counts(ctx); err != nil || counts.Fail.Count > 0 || counts.Success.Count == 0 {
		return errors.Join(err, fmt.Errorf("%s on %s: the server counts %+v", name, runtime, counts))
	}
	ours, theirs := quantile(served[1:], 0.5), quantile(looped[1:], 0.5) // the first round warms up
	fmt.Printf("| %s, %s | %.1f | %.1f | %.0f%% |\n", name, runtime, ours, theirs, 100*ours/theirs)
	return nil
}

func loop(ctx context.Context, file, runtime string, seconds float64, inputs []protocol.Tensor) (rate float64, libraries string, err error) {
	args := []string{"perf/bench/peers/runtime_loop.py", runtime, file, fmt.Sprint(seconds)}
	for _, t := range inputs {
		args = append(args, t.Name+":"+strings.ToLower(strings.Replace(t.Type.String(), "FP", "float", 1))+":"+strings.Trim(t.Shape.String(), "[]"))
	}
	cmd := exec.CommandContext(ctx, *python, args...)
	cmd.Stderr, cmd.Env = os.Stderr, append(os.Environ(), "GLIBC_TUNABLES=glibc.malloc.hugetlb=1") // as a worker has it
	out, err := cmd.Output()
	if err != nil {
		return 0, "", err
	}
	libraries, figure, _ := strings.Cut(strings.TrimSpace(string(out)), "\n")
	rate, err = strconv.ParseFloat(figure, 64)
	return rate, libraries, err
}
