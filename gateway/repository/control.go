package repository

import (
	"context"
	"errors"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"
	"google.golang.org/protobuf/encoding/protojson"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// Start opens the roots and loads what the mode asks for. Failed has an error for each
// model that did not load; the others are served all the same. Err means that nothing is.
func (r *Repository) Start(ctx context.Context) (failed, err error) {
	if r.stores, err = openStores(ctx, &r.options); err != nil {
		return nil, err
	}
	names, err := r.names(ctx)
	if err != nil {
		return nil, err
	}
	if len(names) == 0 {
		r.log.Warn("there are no models: a repository holds MODEL/config.pbtxt or MODEL/1/", "repositories", r.options.Roots)
	}
	if r.controlled() == nil && !slices.Contains(r.options.Preload, "*") {
		names = r.options.Preload
	}
	failed = r.loadAll(ctx, names)
	if r.options.Mode == Poll && r.options.PollInterval > 0 {
		r.tasks.Go(r.poll)
	}
	return failed, nil
}

func (r *Repository) loadAll(ctx context.Context, names []string) error {
	errs := make([]error, len(names))
	var loads errgroup.Group
	loads.SetLimit(r.options.ParallelLoads)
	for i, name := range names {
		loads.Go(func() error {
			_, err := r.load(ctx, name, order{chosen: true})
			errs[i] = loadError(name, err)
			return nil
		})
	}
	_ = loads.Wait() // one failure must not hide the others
	return errors.Join(errs...)
}

// Clients match the start of this message.
func loadError(name string, err error) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, errAbsent):
		return protocol.Internal.Errorf("failed to load '%s', failed to poll from model repository: %w", name, err)
	case errors.Is(err, errStopping), errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return err
	}
	return protocol.InvalidArgument.Errorf("failed to load '%s': %w", name, err)
}

// poll keeps the models in step with the files. A root that cannot be read changes nothing.
func (r *Repository) poll() {
	for {
		select {
		case <-r.life.Done():
			return
		case <-time.After(r.options.PollInterval):
		}
		names, err := r.names(r.life)
		if r.life.Err() != nil {
			return
		} else if err != nil {
			r.log.Error("keeping the models as they are", "error", err)
			continue
		}
		r.mu.Lock()
		for name, s := range r.slots {
			if _, found := slices.BinarySearch(names, name); !found {
				r.withdraw(name, s)
			}
		}
		r.mu.Unlock()
		_ = r.loadAll(r.life, names) // load logs each new failure
	}
}

// controlled returns an error unless clients may load and unload.
func (r *Repository) controlled() error {
	if r.options.Mode == Explicit || r.options.Mode == OnDemand {
		return nil
	}
	return protocol.Unavailable.Errorf("explicit model load / unload is not allowed if polling is enabled or --model-control-mode is none; start the server with --model-control-mode=explicit")
}

// Load loads a model, or reloads it if its files have changed, and returns once it serves.
// A config in JSON replaces the stored one; files, by their paths, replace the whole folder.
func (r *Repository) Load(ctx context.Context, name, configJSON string, files map[string][]byte) error {
	if err := r.controlled(); err != nil {
		return err
	}
	invalid := protocol.InvalidArgument.Errorf
	if !validName(name) {
		return invalid("invalid model name %q: it must be the name of a folder, with no slash and no leading dot", name)
	}
	o := order{chosen: true, insist: true}
	if configJSON != "" {
		o.config = &pb.ModelConfig{}
		if err := protojson.Unmarshal([]byte(configJSON), o.config); err != nil {
			return invalid("failed to load '%s': invalid config override: %w", name, err)
		}
	}
	if len(files) > 0 {
		switch o.files = files; {
		case !r.options.AllowUploads:
			return protocol.Unavailable.Errorf("failed to load '%s': a model's files can run any code, so clients may send them only if the server has --allow-model-uploads=true", name)
		case o.config == nil:
			return invalid("failed to load '%s': files must come with a config", name)
		}
		for file := range files {
			if !filepath.IsLocal(file) {
				return invalid("failed to load '%s': file %q lies outside the model's folder", name, file)
			}
		}
	}
	_, err := r.load(ctx, name, o)
	r.trim(0)
	return loadError(name, err)
}

func writeUploads(dir string, files map[string][]byte) error {
	for file, data := range files {
		err := createIn(dir, file, func(w io.Writer) error {
			_, err := w.Write(data)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// unloadWait is how long Unload waits for memory to come back. It cannot wait for
// the requests in flight, one of which may be its own caller's.
const unloadWait = 2 * time.Second

// Unload takes a model out of service; its requests in flight still finish. With
// dependents, so go the steps that were loaded for it and that nothing else needs.
func (r *Repository) Unload(ctx context.Context, name string, dependents bool) error {
	if err := r.controlled(); err != nil || r.slot(name) == nil {
		return err
	}
	s, done, err := r.takeTurn(ctx, name)
	if err != nil {
		return err
	}
	r.mu.Lock()
	steps := reachable(s.needs(), r.needs)
	r.withdraw(name, s)
	leaving := s.unloaded
	gone := make(chan struct{})
	r.tasks.Go(func() { // the requests in flight still need the steps
		defer close(gone)
		if awaitClosed(leaving); dependents {
			awaitClosed(r.withdrawUnneeded(steps))
		}
	})
	r.mu.Unlock()
	done()
	select {
	case <-gone:
	case <-ctx.Done():
	case <-time.After(unloadWait):
	}
	return nil
}

func (r *Repository) withdrawUnneeded(names map[string]bool) (leaving []*version) {
	r.mu.Lock()
	defer r.mu.Unlock()
	staying := slices.DeleteFunc(slices.Collect(maps.Keys(r.slots)), func(name string) bool {
		s := r.slots[name]
		return names[name] && !s.chosen && len(s.turn) == 0
	})
	needed := reachable(staying, r.needs)
	for name := range names {
		if s := r.slots[name]; s != nil && !needed[name] {
			r.withdraw(name, s)
			leaving = append(leaving, s.unloaded...)
		}
	}
	return leaving
}

func awaitClosed(versions []*version) {
	for _, v := range versions {
		<-v.closed
	}
}
