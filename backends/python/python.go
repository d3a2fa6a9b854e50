// Package python runs each instance of a model in a Python process: a Triton
// model.py, or one of the runtimes in lib/neso_worker that serve a model file.
package python

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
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
	placements, err := spec.Devices.PlaceWithGPUs(spec.Config, 1)
	if err != nil {
		return nil, err
	}
	return start(ctx, spec, "", placements)
}

// A job is the Meta of the Load message.
type job struct {
	File         string            `json:"file"`
	Module       string            `json:"module"` // that serves the file; empty if the file is one
	AutoComplete bool              `json:"auto_complete"`
	Args         map[string]string `json:"args"` // for initialize
}

// A model is the workers of one version, and what they share.
type model struct {
	spec         *backends.Spec
	name, module string
	env          *environment
	// draft is the config before any instance has completed it.
	draft   []byte
	workers []*worker.Worker
	series  owner

	completion  sync.Once
	complete    []byte
	completeErr error
}

// start starts a worker for each placement, all at once.
func start(ctx context.Context, spec *backends.Spec, module string, placements []device.Placement) (_ *backends.Model, err error) {
	if _, err := os.Stat(spec.File()); err != nil {
		return nil, err
	}
	m := &model{spec: spec, name: spec.Config.Name, module: module, workers: make([]*worker.Worker, len(placements))}
	config.SetDefaults(spec.Config)
	if m.draft, err = pb.JSON(spec.Config); err != nil {
		return nil, err
	}
	if m.env, err = openEnvironment(ctx, spec); err != nil {
		return nil, err
	}
	instances := make([]*backends.Instance, len(placements))
	starts, ctx := errgroup.WithContext(ctx)
	for i, p := range placements {
		starts.Go(func() (err error) {
			m.workers[i], instances[i], err = m.startInstance(ctx, p)
			return err
		})
	}
	if err := starts.Wait(); err != nil {
		m.close()
		return nil, err
	}
	return &backends.Model{Instances: instances, Close: m.close}, nil
}

func (m *model) startInstance(ctx context.Context, p device.Placement) (*worker.Worker, *backends.Instance, error) {
	code, err := library()
	if err != nil {
		return nil, nil, err
	}
	command := m.env.command("-u", "-c", bootstrap, p.Name)
	command.File, command.CPUs, command.Env = code, p.CPUs, append(command.Env, threadLimits(p)...)
	w, meta, err := worker.Start(ctx, worker.Options{
		Env:     m.spec.Env,
		Name:    p.Name,
		Command: command,
		Oblige:  (&services{model: m, log: m.spec.Log.With("instance", p.Name)}).oblige,
		Load: job{m.spec.File(), m.module, m.spec.AutoComplete, map[string]string{
			"model_config":             string(m.draft),
			"model_name":               m.name,
			"model_version":            strconv.FormatInt(m.spec.Version, 10),
			"model_repository":         m.spec.Dir,
			"model_instance_name":      p.Name,
			"model_instance_kind":      strings.TrimPrefix(p.Kind.String(), "KIND_"),
			"model_instance_device_id": strconv.Itoa(p.ID),
		}},
	})
	if err != nil {
		return nil, nil, fmt.Errorf("%s: %w", command.Path, err)
	}
	var ready struct{ Probe bool }
	instance := w.Instance(0, p)
	if err = json.Unmarshal(meta, &ready); ready.Probe {
		instance.Health.Probe = func() error {
			ctx, cancel := context.WithTimeoutCause(context.Background(), probeTimeout, errors.New("is_ready did not return in time"))
			defer cancel()
			return w.Probe(ctx)
		}
	}
	return w, instance, err
}

// threadLimits tells numerical libraries an instance's share of the cores, where that is less than they would count.
func threadLimits(p device.Placement) []string {
	if os.Getenv("OMP_NUM_THREADS") != "" || p.Threads >= cmp.Or(len(p.CPUs), runtime.NumCPU()) {
		return nil
	}
	return []string{"OMP_NUM_THREADS=" + strconv.Itoa(p.Threads)}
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
