package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/gateway/model"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

const parallelLoads = 4

// LoadAll loads every model, each ensemble after its steps. It returns an
// error for each model that failed; the others are served all the same.
func (r *Repository) LoadAll(ctx context.Context) error {
	dirs, err := scan(r.options.Roots)
	if err != nil {
		return err
	}
	pending := map[string]*folder{}
	for name, dir := range dirs {
		if f, err := readFolder(dir, r.options.Env.AutoComplete); err != nil {
			r.publish(name, &entry{err: err})
		} else {
			pending[name] = f
		}
	}
	for len(pending) > 0 {
		wave := slices.DeleteFunc(slices.Sorted(maps.Keys(pending)), func(name string) bool {
			steps := pending[name].config.GetEnsembleScheduling().GetStep()
			return slices.ContainsFunc(steps, func(s *pb.ModelEnsembling_Step) bool { return pending[s.ModelName] != nil })
		})
		if len(wave) == 0 {
			for name := range pending {
				r.publish(name, &entry{err: errors.New("its steps lead to a cycle of ensembles")})
			}
			break
		}
		var loads errgroup.Group
		loads.SetLimit(parallelLoads)
		for _, name := range wave {
			f := pending[name]
			delete(pending, name)
			loads.Go(func() error {
				r.publish(name, r.load(ctx, f))
				return nil
			})
		}
		_ = loads.Wait() // failures are in the entries
	}
	return r.failures()
}

func (r *Repository) publish(name string, e *entry) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries[name] = e
}

func (r *Repository) failures() error {
	r.mu.RLock()
	defer r.mu.RUnlock()
	var errs []error
	for _, name := range slices.Sorted(maps.Keys(r.entries)) {
		if err := r.entries[name].err; err != nil {
			errs = append(errs, protocol.Internal.Errorf("failed to load '%s': %w", name, err))
		}
	}
	return errors.Join(errs...)
}

func (r *Repository) load(ctx context.Context, f *folder) *entry {
	backend := cmp.Or(f.config.Backend, f.config.Platform)
	loader := r.options.Backends[backend]
	if loader == nil {
		return &entry{err: fmt.Errorf("backend '%s' is not one of %q", backend, slices.Sorted(maps.Keys(r.options.Backends)))}
	}
	if err := r.checkSteps(f.config); err != nil {
		return &entry{err: err}
	}
	e := &entry{}
	for _, number := range f.versions {
		start := time.Now()
		spec := &backends.Spec{Env: r.options.Env, Config: proto.CloneOf(f.config), Dir: f.dir, Version: number}
		m, err := model.Load(ctx, loader, spec, r.options.Services)
		if err != nil {
			e.close()
			return &entry{err: fmt.Errorf("version %d: %w", number, err)}
		}
		e.versions = append(e.versions, &version{Model: m, number: number})
		spec.Log.Info("loaded", "model", f.config.Name, "version", number, "backend", backend, "took", time.Since(start).Round(time.Millisecond))
	}
	return e
}

// checkSteps checks that an ensemble's models are loaded and that the tensors between them agree.
func (r *Repository) checkSteps(c *pb.ModelConfig) error {
	types := map[string]pb.DataType{}
	for _, t := range c.Input {
		types[t.Name] = t.DataType
	}
	for _, t := range c.Output {
		types[t.Name] = t.DataType
	}
	for i, step := range c.GetEnsembleScheduling().GetStep() {
		number := ""
		if step.ModelVersion >= 0 {
			number = fmt.Sprint(step.ModelVersion)
		}
		m, err := r.Model(step.ModelName, number)
		if err == nil {
			err = errors.Join(checkLinks(m.Config.Input, step.InputMap, types), checkLinks(m.Config.Output, step.OutputMap, types))
			for _, in := range m.Config.Input {
				if _, ok := step.InputMap[in.Name]; !ok && !in.Optional {
					err = errors.Join(err, fmt.Errorf("input '%s' is not in the input_map", in.Name))
				}
			}
		}
		if err != nil {
			return &config.Problem{Field: fmt.Sprintf("ensemble_scheduling.step[%d]", i), Text: fmt.Sprintf("model '%s': %v", step.ModelName, err)}
		}
	}
	return nil
}

func checkLinks[T config.Tensor](tensors []T, links map[string]string, types map[string]pb.DataType) error {
	for _, inner := range slices.Sorted(maps.Keys(links)) {
		outer, t := links[inner], config.Find(tensors, inner)
		if t.GetName() == "" {
			return fmt.Errorf("it has no tensor '%s' there, only %q", inner, config.Names(tensors))
		}
		if types[outer] = cmp.Or(types[outer], t.GetDataType()); types[outer] != t.GetDataType() {
			return fmt.Errorf("its '%s' is %v, but the ensemble's '%s' is %v", inner, t.GetDataType(), outer, types[outer])
		}
	}
	return nil
}
