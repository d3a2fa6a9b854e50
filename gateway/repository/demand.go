package repository

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"

	"github.com/neso/neso/protocol"
)

// An evictor is what OnDemand mode needs to choose the models that go.
type evictor struct {
	epoch    time.Time
	memory   func() (int64, error)
	trimming sync.Mutex // so that two loads do not both evict for the same excess

	// Guarded by Repository.mu.
	wanted map[string]int // the requests that wait for each model to load
	timer  *time.Timer    // for the next sweep; nil while there is nothing to evict
}

func (r *Repository) touch(v *version) { v.lastUsed.Store(int64(time.Since(r.evictor.epoch))) }

// demand loads a model for a request, and acquires the version. The load outlives
// a caller that gives up, so that a model slower than its clients' deadlines still arrives.
func (r *Repository) demand(ctx context.Context, name, number string) (*version, error) {
	want := func(change int) {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.evictor.wanted[name] += change; r.evictor.wanted[name] == 0 {
			delete(r.evictor.wanted, name)
		}
	}
	want(1)
	defer want(-1)
	loaded := make(chan error, 1)
	go func() {
		r.mu.RLock()
		live := r.slots[name].versions() != nil
		r.mu.RUnlock()
		var err error
		if !live { // a request for a version that is not there must not cause a reload
			_, err = r.load(r.life, name, order{})
			r.sweep()
		}
		loaded <- err
	}()
	select {
	case <-ctx.Done():
		return nil, ctx.Err()
	case err := <-loaded:
		if err != nil && !errors.Is(err, errAbsent) {
			return nil, protocol.Unavailable.Errorf("%w", loadError(name, err))
		}
		return r.acquire(name, number)
	}
}

// evictable returns the models that were loaded on demand, least recently used first.
// The caller holds r.mu.
func (r *Repository) evictable() []string {
	chosen := slices.DeleteFunc(slices.Collect(maps.Keys(r.slots)), func(name string) bool { return !r.slots[name].chosen })
	kept := reachable(chosen, r.needs)
	names := slices.DeleteFunc(slices.Collect(maps.Keys(r.slots)), func(name string) bool { return kept[name] || r.slots[name].live == nil })
	slices.SortFunc(names, func(a, b string) int { return cmp.Compare(r.slots[a].lastUsed(), r.slots[b].lastUsed()) })
	return names
}

func (s *slot) lastUsed() (last time.Duration) {
	for _, v := range s.versions() {
		last = max(last, time.Duration(v.lastUsed.Load()))
	}
	return last
}

// busy reports whether the model is working or is about to. The caller holds r.mu.
func (r *Repository) busy(name string) bool {
	s := r.slots[name]
	return len(s.turn) > 0 || r.evictor.wanted[name] > 0 || slices.ContainsFunc(s.versions(), func(v *version) bool { return v.users.Load() > 1 })
}

// recheck is how soon a sweep returns to a model that should have gone, but was busy.
const recheck = time.Second

// sweep evicts what is idle or over the budget, and sets a timer for when there may be more.
func (r *Repository) sweep() {
	over := r.trim(0)
	r.mu.Lock()
	defer r.mu.Unlock()
	var waits []time.Duration
	for i, name := range r.evictable() {
		if over && i > 0 {
			waits = append(waits, recheck)
		}
		if r.options.IdleTimeout == 0 {
			continue
		}
		switch left := r.slots[name].lastUsed() + r.options.IdleTimeout - time.Since(r.evictor.epoch); {
		case left > 0:
			waits = append(waits, left)
		case r.busy(name):
			waits = append(waits, recheck)
		default:
			r.withdraw(name, r.slots[name])
		}
	}
	if r.evictor.timer != nil {
		r.evictor.timer.Stop()
	}
	if r.evictor.timer = nil; len(waits) > 0 {
		r.evictor.timer = time.AfterFunc(slices.Min(waits), r.sweep)
	}
}

// trim evicts until the workers leave room in the budget, and reports whether it fell short.
// With no room to make, it spares the model used last, which may be above the budget alone.
func (r *Repository) trim(room int64) (over bool) {
	if r.options.MemoryBudget == 0 {
		return false
	}
	r.evictor.trimming.Lock()
	defer r.evictor.trimming.Unlock()
	for {
		used, err := r.evictor.memory()
		if err != nil {
			r.log.Error("cannot measure the workers' memory", "error", err)
		}
		if used+room <= r.options.MemoryBudget {
			return false
		}
		r.mu.Lock()
		names := r.evictable()
		if room == 0 {
			names = names[:max(len(names)-1, 0)]
		}
		var leaving []*version
		if i := slices.IndexFunc(names, func(name string) bool { return !r.busy(name) }); i >= 0 {
			r.withdraw(names[i], r.slots[names[i]])
			leaving = r.slots[names[i]].unloaded
		}
		r.mu.Unlock()
		if leaving == nil {
			return true
		}
		awaitClosed(leaving)
	}
}

// workersMemory returns the memory of this process's children, with shared pages counted once.
func workersMemory() (bytes int64, err error) {
	processes, err := procfs.AllProcs()
	for _, p := range processes {
		if stat, err := p.Stat(); err == nil && stat.PPID == os.Getpid() {
			usage, _ := p.ProcSMapsRollup() // it may have just ended
			bytes += int64(usage.Pss)
		}
	}
	return bytes, err
}
