package analyzer

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

const (
	// controlTimeout limits calls other than inference.
	controlTimeout = 30 * time.Second
	// dedicatedConnections is how many gRPC requests in flight get a connection each. Beyond it, sharing one is cheaper.
	dedicatedConnections = 64
)

// A test is one run of the command.
type test struct {
	*Options
	stdout, stderr io.Writer

	control   *kserve.Client // nil for OpenAI
	client    *kserve.Client // for inference
	newTarget func() target
	model     *workload.Model
	data      *workload.Data
	template  protocol.Request // all of a request but its inputs
	shared    *shared
	gaps      []time.Duration
	hasStats  bool
	gpus      *gpuMonitor
	export    *exporter

	results []*result
	failed  int // requests, in all windows
	cause   error
}

// Run carries out a test. When ctx ends, it reports what it has. Its error has an exit status.
func Run(ctx context.Context, o *Options, version string, stdout, stderr io.Writer) error {
	t := &test{Options: o, stdout: stdout, stderr: stderr}
	defer t.close(context.WithoutCancel(ctx))
	if err := t.prepare(ctx); err != nil {
		return withStatus(err)
	}
	t.printSettings()
	err := t.search(ctx)
	if ctx.Err() != nil && errors.Is(err, ctx.Err()) {
		t.warn("interrupted; the last level may not have been stable.")
		err = nil
	}
	if t.export != nil {
		err = errors.Join(err, t.export.finish(version, t.serviceKind(), t.endpoint))
	}
	if len(t.results) > 0 {
		t.printSummary()
		err = errors.Join(err, t.writeCSV(), t.writeReport())
	}
	if err == nil && t.failed > 0 {
		err = fmt.Errorf("%d requests failed, the first with: %w", t.failed, t.cause)
	}
	return withStatus(err)
}

func (t *test) warn(format string, args ...any) {
	fmt.Fprintf(t.stderr, "WARNING: "+format+"\n", args...)
}

func (o *Options) serviceKind() string {
	if o.openAI {
		return "openai"
	}
	return "triton"
}

// files returns the input data's files and folders.
func (o *Options) files() []string {
	if slices.Equal(o.inputData, []string{"random"}) || slices.Equal(o.inputData, []string{"zero"}) {
		return nil
	}
	return o.inputData
}

func (t *test) prepare(ctx context.Context) (err error) {
	if len(t.strayed) > 0 {
		t.warn("ignoring %q, which no flag takes.", t.strayed)
	}
	for _, path := range []string{t.csvFile, t.reportFile} { // better now than after a long test
		if info, err := os.Stat(filepath.Dir(path)); err != nil || !info.IsDir() {
			return fmt.Errorf("cannot write %s: there is no folder %s", path, filepath.Dir(path))
		}
	}
	if t.intervalsFile != "" {
		if t.gaps, err = readIntervals(t.intervalsFile); err != nil {
			return err
		}
	}
	if t.openAI {
		api, err := newOpenAI(t.Options)
		if err != nil {
			return err
		}
		t.model, t.async, t.newTarget = openAIModel(t.modelName), true, func() target { return api }
	} else if err := t.connect(ctx); err != nil {
		return err
	}
	options := t.inputs
	options.Zero, options.Warn = slices.Contains(t.inputData, "zero"), t.warn
	if len(t.files()) > 0 {
		t.data, err = workload.Load(t.model, options, t.files()...)
	} else {
		t.data, err = workload.Generate(t.model, options)
	}
	if err == nil && t.sharedMemory {
		err = t.share(ctx)
	}
	if err == nil && t.collectMetrics {
		t.gpus, err = watchGPUs(ctx, t.Options, t.warn)
	}
	if err == nil && t.exportFile != "" {
		t.export, err = newExporter(t.exportFile)
	}
	return err
}

// connect learns about a KServe server and its model.
func (t *test) connect(ctx context.Context) (err error) {
	if t.control, err = t.dial(kserve.WithTimeout(controlTimeout)); err != nil {
		return err
	}
	server, err := t.control.ServerMetadata(ctx)
	if err != nil {
		return fmt.Errorf("failed to get server metadata from %s: %w", t.address(), err)
	}
	if t.model, err = workload.Describe(ctx, t.control, t.modelName, t.modelVersion); err != nil {
		return err
	}
	for _, text := range t.composing {
		name, version, _ := strings.Cut(strings.TrimSpace(text), ":")
		part, err := workload.Describe(ctx, t.control, name, version)
		if err != nil {
			return fmt.Errorf("--bls-composing-models: %w", err)
		}
		t.model.Composing = append(t.model.Composing, part)
	}
	switch t.async = t.async || t.streaming || t.model.Sequences && !t.sync; {
	case t.model.Decoupled && !t.streaming:
		return fmt.Errorf("model %q is decoupled: test it with -i grpc --streaming", t.model.Name)
	case t.model.Sequences && t.inputs.Batch > 1:
		return fmt.Errorf("model %q takes sequences, so -b must be 1", t.model.Name)
	}
	if t.hasStats = slices.Contains(server.Extensions, "statistics"); t.hasStats {
		if _, err := t.snapshot(ctx); err != nil {
			t.warn("leaving out the server's statistics: %v", err)
			t.hasStats = false
		}
	}
	if !slices.Contains(server.Extensions, "binary_tensor_data") && !t.given("input-tensor-format") && !t.given("output-tensor-format") {
		t.inputFormat, t.outputFormat = "json", "json"
	}
	t.template = t.parameters
	t.template.Model, t.template.Version, t.template.BinaryOutputs = t.model.Name, t.model.Version, t.outputFormat == "binary"
	if t.outputFormat != t.inputFormat && t.outputFormat == "json" {
		for _, port := range t.model.Outputs {
			t.template.Outputs = append(t.template.Outputs, protocol.Output{Name: port.Name, Encoding: protocol.JSONEncoding})
		}
	}
	return t.dialTargets()
}

func (t *test) dialTargets() error {
	pool, err := slab.NewPool(1 << 40)
	if err != nil {
		return err
	}
	options := []kserve.Option{kserve.WithTimeout(t.timeout), kserve.WithConstantInputs(), kserve.WithPool(pool), kserve.WithDedicatedConnections(dedicatedConnections)}
	if t.inputFormat == "json" {
		options = append(options, kserve.WithJSONInputs())
	}
	t.client, err = t.dial(options...)
	t.newTarget = func() target {
		if t.streaming {
			return &streamed{client: t.client, decoupled: t.model.Decoupled, timeout: t.timeout}
		}
		return unary{t.client}
	}
	return err
}

func (t *test) close(ctx context.Context) {
	if t.gpus != nil {
		t.gpus.stop()
	}
	if t.shared != nil {
		ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
		defer cancel()
		if err := t.shared.close(ctx); err != nil {
			t.warn("freeing shared memory: %v", err)
		}
	}
	for _, client := range []*kserve.Client{t.client, t.control} {
		if client != nil {
			_ = client.Close()
		}
	}
}
