// Package repository finds models on disk or in buckets, loads them, and routes requests to them.
package repository

import (
	"cmp"
	"context"
	"log/slog"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/gateway/model"
	"github.com/neso/neso/protocol"
)

// A Mode says what makes models load and unload.
type Mode string

// The modes. The zero Mode is None.
const (
	None     Mode = "none"      // every model loads at start
	Poll     Mode = "poll"      // the models follow the files
	Explicit Mode = "explicit"  // clients load and unload
	OnDemand Mode = "on-demand" // as Explicit, but a model also loads on first use, and may then be evicted
)

// Options configure a Repository.
type Options struct {
	Roots    []string // folders, or s3://, gs:// and as:// addresses
	Backends map[string]backends.Loader
	// Env is lent to backends, with the repository as its Inferer.
	Env      backends.Env
	Services model.Services

	Mode         Mode
	Preload      []string // what Explicit and OnDemand load at start; "*" for all
	PollInterval time.Duration
	IdleTimeout  time.Duration // after which OnDemand evicts a model; 0 for never
	MemoryBudget int64         // of all workers, in bytes, above which OnDemand evicts; 0 for none
	AllowUploads bool

	ConfigName    string // prefer configs/NAME.pbtxt to config.pbtxt
	ParallelLoads int
	Retries       int // of a load that a backend fails
	// DefaultBatch replaces the max_batch_size that auto-complete gives, by backend; "" is any.
	DefaultBatch map[string]int32
	// LaxReadiness makes the server ready even if some of its models are not.
	LaxReadiness bool
}

// A Repository is the set of models that a server offers. Its methods are safe for concurrent use.
type Repository struct {
	options Options
	log     *slog.Logger
	stores  []store
	// life bounds the loads that no single caller owns.
	life     context.Context //nolint:containedctx // it ends with Close
	end      context.CancelFunc
	tasks    sync.WaitGroup // loads, polls and versions on their way out
	stopping atomic.Bool
	scratch  string // holds downloads and uploads
	evictor  evictor

	mu    sync.RWMutex
	slots map[string]*slot
}

// A slot is what is known of one model name. Repository.mu guards its fields.
type slot struct {
	turn chan struct{} // full while someone loads or unloads the model

	live     *entry // nil unless it is loaded
	loading  bool
	awaits   []string // the steps that the load in progress needs
	failure  *failure // of the last load
	unloaded []*version
	// chosen marks a model that was asked for by name, rather than as a step or by a request.
	chosen bool
}

// An entry is the result of one load. It is replaced, never changed.
type entry struct {
	folder   *folder
	versions []*version // ascending, at least one
}

// A version counts its users, so that it is closed only after them.
type version struct {
	*model.Model
	number   int64
	folder   *folder
	steps    []*model.Model // of an ensemble, as they were when it loaded
	users    atomic.Int64   // requests, plus one while it is live
	lastUsed atomic.Int64   // in OnDemand mode, as a time.Duration since evictor.epoch
	drained  chan struct{}
	closed   chan struct{}
}

func (v *version) release() {
	if v.users.Add(-1) == 0 {
		close(v.drained)
	}
}

// New returns a repository with nothing loaded.
func New(options Options) *Repository {
	options.Mode, options.ParallelLoads = cmp.Or(options.Mode, None), cmp.Or(options.ParallelLoads, 4)
	r := &Repository{options: options, log: options.Env.Log, slots: map[string]*slot{}}
	r.life, r.end = context.WithCancel(context.Background())
	r.options.Env.Inferer = r
	r.evictor = evictor{epoch: time.Now(), memory: workersMemory, wanted: map[string]int{}}
	return r
}

// Infer implements protocol.Inferer.
func (r *Repository) Infer(ctx context.Context, req *protocol.Request, emit func(*protocol.Response) error) error {
	v, err := r.acquire(req.Model, req.Version)
	if err != nil && r.options.Mode == OnDemand {
		v, err = r.demand(ctx, req.Model, req.Version)
	}
	if err != nil {
		return err
	}
	defer v.release()
	if r.options.Mode == OnDemand {
		defer r.touch(v)
	}
	return v.Infer(ctx, req, emit)
}

// Model returns a version, to describe it; the empty version is the highest. It counts as a first use.
func (r *Repository) Model(name, number string) (*model.Model, error) {
	r.mu.RLock()
	v, err := r.find(name, number)
	r.mu.RUnlock()
	if err != nil && r.options.Mode == OnDemand {
		if v, err = r.demand(r.life, name, number); err == nil {
			v.release()
		}
	}
	if err != nil {
		return nil, err
	}
	return v.Model, nil
}

// acquire returns a loaded version, which stays open until the caller releases it.
func (r *Repository) acquire(name, number string) (*version, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	v, err := r.find(name, number)
	if err == nil {
		v.users.Add(1)
	}
	return v, err
}

// Clients match the start of these messages.
func (r *Repository) find(name, number string) (*version, error) {
	switch s := r.slots[name]; {
	case s == nil:
		return nil, protocol.NotFound.Errorf("Request for unknown model: '%s' is not found", name)
	case s.live != nil:
		return s.live.find(name, number)
	case s.failure != nil:
		return nil, protocol.NotFound.Errorf("Request for unknown model: '%s' has no available versions: %v", name, s.failure.err)
	}
	return nil, protocol.NotFound.Errorf("Request for unknown model: '%s' has no available versions", name)
}

func (e *entry) find(name, number string) (*version, error) {
	if number == "" {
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
		names = slices.Sorted(maps.Keys(r.slots))
	}
	for _, name := range names {
		for _, v := range r.slots[name].versions() {
			models = append(models, v.Model)
		}
	}
	return models
}

// versions returns the live versions of a slot that may be nil.
func (s *slot) versions() []*version {
	if s == nil || s.live == nil {
		return nil
	}
	return s.live.versions
}

// retire closes a version that is no longer live, once its requests are over.
func (r *Repository) retire(v *version) {
	v.release()
	r.tasks.Go(func() {
		<-v.drained
		v.Close()
		v.folder.release()
		close(v.closed)
	})
}

// withdraw takes a model out of service. The caller holds r.mu.
func (r *Repository) withdraw(name string, s *slot) {
	if s.live != nil {
		s.unloaded = s.live.versions
		for _, v := range s.unloaded {
			r.retire(v)
		}
		r.log.Info("unloading", "model", name)
	}
	s.live, s.failure, s.chosen = nil, nil, false
}

// Stopping makes the server and its models report that they are not ready. They go on serving.
func (r *Repository) Stopping() { r.stopping.Store(true) }

// Close unloads every model once its requests are over. Call it after the transports
// have drained, since a request in flight may still need any other model.
func (r *Repository) Close() {
	r.mu.Lock()
	r.end()
	for name, s := range r.slots {
		r.withdraw(name, s)
	}
	r.mu.Unlock()
	r.tasks.Wait()
	for _, s := range r.stores {
		s.close()
	}
	r.RemoveCopies()
}

// RemoveCopies deletes what was downloaded and uploaded. Close calls it; so must a caller that gives up on Close.
func (r *Repository) RemoveCopies() {
	r.mu.RLock()
	defer r.mu.RUnlock()
	if err := os.RemoveAll(r.scratch); err != nil {
		r.log.Warn("could not remove the copies of models", "error", err)
	}
}

// tempDir returns a new, empty folder for one model.
func (r *Repository) tempDir() (dir string, err error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.scratch == "" {
		if r.scratch, err = os.MkdirTemp("", "neso-models-"); err != nil {
			return "", err
		}
	}
	return os.MkdirTemp(r.scratch, "")
}
