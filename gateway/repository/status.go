package repository

import (
	"cmp"
	"context"
	"maps"
	"slices"
)

// The states of a model, as the repository index spells them.
const (
	Ready       = "READY"
	Loading     = "LOADING"
	Unloading   = "UNLOADING"
	Unavailable = "UNAVAILABLE"
)

// unloaded is the reason that clients look for after an unload.
const unloaded = "unloaded"

// A Status describes one version of a model, or a model that has none loaded.
type Status struct {
	Name, Version string
	State         string // empty for a model that was never loaded
	// Reason says why it is unavailable or, beside Ready, why its last reload failed.
	Reason string
}

// Statuses describes each model that was ever loaded or tried, in order. It reads no files.
func (r *Repository) Statuses() (list []Status) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, name := range slices.Sorted(maps.Keys(r.slots)) {
		s, reason := r.slots[name], ""
		if s.failure != nil {
			reason = s.failure.err.Error()
		}
		switch {
		case s.live != nil:
			for _, v := range s.live.versions {
				status := Status{name, v.Version, Ready, reason}
				if err := cmp.Or(v.Down(), r.missingStep(v)); err != nil {
					status.State, status.Reason = Unavailable, err.Error()
				}
				list = append(list, status)
			}
		case s.loading:
			list = append(list, Status{Name: name, State: Loading})
		case s.failure != nil:
			list = append(list, Status{Name: name, State: Unavailable, Reason: reason})
		default:
			for _, v := range s.unloaded {
				status := Status{name, v.Version, Unloading, ""}
				select {
				case <-v.closed:
					status.State, status.Reason = Unavailable, unloaded
				default:
				}
				list = append(list, status)
			}
		}
	}
	return list
}

// missingStep returns why an ensemble cannot run, if a model that it needs is gone. The caller holds r.mu.
func (r *Repository) missingStep(v *version) error {
	if r.options.Mode == OnDemand {
		return nil
	}
	for _, step := range v.folder.steps() {
		inner, err := r.find(step.ModelName, stepVersion(step))
		if err == nil {
			err = r.missingStep(inner)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Index is Statuses, plus the models in the roots that were never loaded, less those unloaded and gone.
func (r *Repository) Index(ctx context.Context) ([]Status, error) {
	names, err := r.names(ctx)
	list := slices.DeleteFunc(r.Statuses(), func(s Status) bool {
		_, stored := slices.BinarySearch(names, s.Name)
		return !stored && s.Reason == unloaded
	})
	known := map[string]bool{}
	for _, status := range list {
		known[status.Name] = true
	}
	for _, name := range names {
		if !known[name] {
			list = append(list, Status{Name: name})
		}
	}
	slices.SortStableFunc(list, func(a, b Status) int { return cmp.Compare(a.Name, b.Name) })
	return list, err
}

// ModelReady reports whether a request to the model would be served. It loads nothing:
// in OnDemand mode, a model that is there and has not just failed is ready.
func (r *Repository) ModelReady(name, number string) bool {
	if r.stopping.Load() {
		return false
	}
	v, err := r.acquire(name, number)
	if err != nil {
		return r.options.Mode == OnDemand && r.loadable(name)
	}
	defer v.release()
	for _, step := range v.folder.steps() {
		if !r.ModelReady(step.ModelName, stepVersion(step)) {
			return false
		}
	}
	return v.Ready() == nil
}

func (r *Repository) loadable(name string) bool {
	_, files, err := r.locate(r.life, name)
	r.mu.RLock()
	defer r.mu.RUnlock()
	s := r.slots[name]
	return err == nil && s.versions() == nil && (s == nil || !s.failure.stands(files, OnDemand))
}

// Ready reports whether the server should be sent requests: unless readiness is lax,
// every model that was asked for has loaded, and every loaded one can take work.
func (r *Repository) Ready() bool {
	if r.stopping.Load() || r.options.LaxReadiness {
		return !r.stopping.Load()
	}
	ready := true
	var versions []*version
	r.mu.RLock()
	for _, s := range r.slots {
		ready = ready && (s.live != nil || s.failure == nil || s.failure.refused || !s.chosen)
		for _, v := range s.versions() {
			v.users.Add(1)
			versions = append(versions, v)
		}
	}
	r.mu.RUnlock()
	for _, v := range versions { // a model may take seconds to answer
		ready = ready && v.Ready() == nil
		v.release()
	}
	return ready
}
