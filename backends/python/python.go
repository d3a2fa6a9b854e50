// Package python runs each instance of a model in a Python process: a Triton
// model.py, or one of the runtimes in lib/neso_worker that serve a model file.
package python

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/backends/worker"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// probeTimeout is how long a model's is_ready may take, as in Triton.
const probeTimeout = 5 * time.Second

// Load is the backends.Loader for a model.py.
func Load(ctx context.Context, spec *backends.Spec) (*backends.Model, error) {
	return (&model{lanes: 1, place: placeWithGPUs}).load(ctx, spec)
}

func placeWithGPUs(_ context.Context, spec *backends.Spec, _ *environment) ([]device.Placement, error) {
	return spec.Devices.PlaceWithGPUs(spec.Config, 1)
}

// A job is the Meta of the Load message.
type job struct {
	File         string            `json:"file"`
	Module       string            `json:"module"` // that serves the file; empty if the file is one
	Lanes        int               `json:"lanes"`
	AutoComplete bool              `json:"auto_complete"`
	Args         map[string]string `json:"args"` // for initialize
}

// A model is the workers of one version, and what they share.
type model struct {
	// module serves the model's file, and gets each batch merged into one request. It is empty for a model.py.
	module string
	// lanes is how many batches a worker runs at once. Each is an instance to the scheduler.
	lanes int
	place func(context.Context, *backends.Spec, *environment) ([]device.Placement, error)

	spec    *backends.Spec
	env     *environment
	draft   []byte // the config before any instance has completed it
	workers []*worker.Worker
	series  owner

	completion  sync.Once
	complete    []byte
	completeErr error
}

// load starts a worker for each placement, all at once.
func (m *model) load(ctx context.Context, spec *backends.Spec) (_ *backends.Model, err error) {
	if _, err := os.Stat(spec.File()); err != nil {
		return nil, err
	}
	m.spec = spec
	if m.env, err = openEnvironment(ctx, spec); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			m.close()
		}
	}()
	placements, err := m.place(ctx, spec, m.env)
	if err != nil {
		return nil, err
	}
	config.SetDefaults(spec.Config)
	if m.draft, err = pb.JSON(spec.Config); err != nil {
		return nil, err
	}
	m.workers = make([]*worker.Worker, len(placements))
	starts, ctx := errgroup.WithContext(ctx)
	for i, p := range placements {
		starts.Go(func() (err error) {
			m.workers[i], err = m.start(ctx, p)
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		return nil, err
	}
	loaded := &backends.Model{Close: m.close}
	for lane := range m.lanes { // in this order, so that idle devices come before second lanes
		for i, w := range m.workers {
			instance := w.Instance(lane, placements[i])
			if m.module != "" {
				instance.Executor = backends.Merge(spec, instance.Executor)
			}
			loaded.Instances = append(loaded.Instances, instance)
		}
	}
	return loaded, nil
}

func (m *model) start(ctx context.Context, p device.Placement) (*worker.Worker, error) {
	code, err := library()
	if err != nil {
		return nil, err
	}
	command := m.env.command("-u", "-c", bootstrap, p.Name)
	command.File, command.CPUs, command.Env = code, p.CPUs, append(command.Env, threadSettings(p)...)
	w, meta, err := worker.Start(ctx, worker.Options{
		Env:     m.spec.Env,
		Name:    p.Name,
		Command: command,
		Oblige:  (&services{model: m, log: m.spec.Log.With("instance", p.Name)}).oblige,
		Load: job{m.spec.File(), m.module, m.lanes, m.spec.AutoComplete, map[string]string{
			"model_config":             string(m.draft),
			"model_name":               m.spec.Config.Name,
			"model_version":            strconv.FormatInt(m.spec.Version, 10),
			"model_repository":         m.spec.Dir,
			"model_instance_name":      p.Name,
			"model_instance_kind":      strings.TrimPrefix(p.Kind.String(), "KIND_"),
			"model_instance_device_id": strconv.Itoa(p.ID),
		}},
	})
	if err != nil {
		return nil, fmt.Errorf("in %s: %w", command.Path, err)
	}
	var ready struct{ Probe bool }
	if err = json.Unmarshal(meta, &ready); ready.Probe {
		w.EnableProbe(probeTimeout)
	}
	return w, err
}

// threadSettings returns variables for numerical libraries, where the user has set none.
func threadSettings(p device.Placement) []string {
	// OpenBLAS's idle threads spin for 2^n cycles. At its default of 28 they take the cores from the gateway.
	vars := []string{"OPENBLAS_THREAD_TIMEOUT=" + cmp.Or(os.Getenv("OPENBLAS_THREAD_TIMEOUT"), "20")}
	if os.Getenv("OMP_NUM_THREADS") == "" && p.Threads < cmp.Or(len(p.CPUs), runtime.NumCPU()) { // fewer than they would count
		vars = append(vars, "OMP_NUM_THREADS="+strconv.Itoa(p.Threads))
	}
	return vars
}

func (m *model) close() {
	var closing sync.WaitGroup
	for _, w := range m.workers {
		if w != nil {
			closing.Go(w.Close)
		}
	}
	closing.Wait()
	m.series.dropAll()
	m.env.close()
}
