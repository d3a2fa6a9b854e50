// Package repository finds models on disk, loads them, and routes requests to them.
package repository

import (
	"context"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/gateway/model"
	"github.com/neso/neso/protocol"
)

// Options configure a Repository.
type Options struct {
	Roots    []string
	Backends map[string]backends.Loader
	// Env is lent to backends, with the repository as its Inferer.
	Env      backends.Env
	Services model.Services
}

// A Repository is the set of models that a server offers.
type Repository struct {
	options Options

	mu      sync.RWMutex
	entries map[string]*entry
}

// An entry is what is known of one model name. It is replaced, never changed.
type entry struct {
	versions []*version // ascending
	err      error      // why it did not load
}

// A version counts its requests in flight, so that it is closed only after them.
type version struct {
	*model.Model
	number   int64
	inFlight sync.WaitGroup
}

// New returns a repository with nothing loaded.
func New(options Options) *Repository {
	r := &Repository{options: options, entries: map[string]*entry{}}
	r.options.Env.Inferer = r
	return r
}

// Infer implements protocol.Inferer.
func (r *Repository) Infer(ctx context.Context, req *protocol.Request, emit func(*protocol.Response) error) error {
	r.mu.RLock()
	v, err := r.find(req.Model, req.Version)
	if err == nil {
		v.inFlight.Add(1)
		defer v.inFlight.Done()
	}
	r.mu.RUnlock()
	if err != nil {
		return err
	}
	return v.Infer(ctx, req, emit)
}

// Model returns a loaded version, to describe it; the empty version is the highest.
func (r *Repository) Model(name, version string) (*model.Model, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	v, err := r.find(name, version)
	if err != nil {
		return nil, err
	}
	return v.Model, nil
}

// Clients match the start of these messages.
func (r *Repository) find(name, number string) (*version, error) {
	e := r.entries[name]
	switch {
	case e == nil:
		return nil, protocol.NotFound.Errorf("Request for unknown model: '%s' is not found", name)
	case e.err != nil:
		return nil, protocol.NotFound.Errorf("Request for unknown model: '%s' has no available versions: %v", name, e.err)
	case number == "":
		return e.versions[len(e.versions)-1], nil
	}
	n, err := strconv.ParseInt(number, 10, 64)
	if err != nil || n < 0 {
		return nil, protocol.InvalidArgument.Errorf("invalid model version '%s': expected a whole number", number)
	}
	for _, v := range e.versions {
		if v.number == n {
			return v, nil
		}
	}
	return nil, protocol.NotFound.Errorf("Request for unknown model: '%s' version %d is not found", name, n)
}

// Models returns the loaded versions of one model or, for the empty name, of all, in order.
func (r *Repository) Models(name string) (models []*model.Model) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	names := []string{name}
	if name == "" {
		names = slices.Sorted(maps.Keys(r.entries))
	}
	for _, name := range names {
		if e := r.entries[name]; e != nil {
			for _, v := range e.versions {
				models = append(models, v.Model)
			}
		}
	}
	return models
}

// Ready reports whether every model loaded and can take work.
func (r *Repository) Ready() bool {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, e := range r.entries {
		if e.err != nil || slices.ContainsFunc(e.versions, func(v *version) bool { return v.Down() != nil }) {
			return false
		}
	}
	return true
}

// Close unloads every model once its requests are over.
func (r *Repository) Close() {
	r.mu.Lock()
	entries := r.entries
	r.entries = map[string]*entry{}
	r.mu.Unlock()
	var closing sync.WaitGroup
	for _, e := range entries {
		closing.Go(e.close)
	}
	closing.Wait()
}

func (e *entry) close() {
	for _, v := range e.versions {
		v.inFlight.Wait()
		v.Close()
	}
}
