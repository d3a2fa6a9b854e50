package repository

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/gateway/model"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// An order says why a model is to be loaded.
type order struct {
	chosen bool // see slot.chosen
	// insist tries again what failed with the same files.
	insist bool
	config *pb.ModelConfig   // replaces the stored one
	files  map[string][]byte // replace the stored ones
}

// A failure is remembered with the files that caused it, so that they are not tried over and over.
type failure struct {
	err   error
	files *survey // nil if trying again may help
	at    time.Time
	// refused marks a client's order that never reached a backend. It leaves the server ready.
	refused bool
}

// retryOnDemand is how soon a request may try again a model that failed with the same files.
const retryOnDemand = 10 * time.Second

// stands reports whether there is a failure that loading these files would only repeat.
func (f *failure) stands(files *survey, mode Mode) bool {
	return f != nil && sameFiles(f.files, files) && (mode != OnDemand || time.Since(f.at) < retryOnDemand)
}

var errStopping = protocol.Unavailable.Errorf("the server is stopping")

func sameFiles(a, b *survey) bool { return a != nil && b != nil && maps.Equal(a.stamps, b.stamps) }

// load brings a model up to date with its files. The old versions serve until all
// the new ones are ready, and stay if one fails: so it may return an entry and an error.
func (r *Repository) load(ctx context.Context, name string, o order) (*entry, error) {
	if o.files == nil && r.slot(name) == nil {
		// A name that only a client knows must leave no trace.
		if _, _, err := r.locate(ctx, name); errors.Is(err, errAbsent) {
			return nil, err
		}
	}
	s, done, err := r.takeTurn(ctx, name)
	if err != nil {
		return nil, err
	}
	defer done()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(r.life, cancel)()

	r.mu.Lock()
	old, last := s.live, s.failure
	s.loading, s.chosen = true, s.chosen || o.chosen
	r.mu.Unlock()
	if old != nil && old.folder.files == nil && !o.chosen {
		return old, nil // an ensemble takes an overridden step as it is
	}
	next, failed := r.build(ctx, name, o, old, last)

	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.life.Err() != nil:
		r.retireAllBut(next, old)
		return nil, errStopping
	case failed != nil && ctx.Err() != nil:
		return old, ctx.Err()
	case failed != nil:
		if last == nil || last.err.Error() != failed.err.Error() {
			r.log.Error("failed to load", "model", name, "still_serving", old != nil, "error", failed.err)
		}
		s.failure = failed
		return old, failed.err
	}
	r.retireAllBut(old, next)
	s.live, s.failure, s.unloaded = next, nil, nil
	return next, nil
}

func (r *Repository) slot(name string) *slot {
	r.mu.RLock()
	defer r.mu.RUnlock()
	return r.slots[name]
}

// takeTurn waits until nobody else is loading or unloading the model.
func (r *Repository) takeTurn(ctx context.Context, name string) (s *slot, done func(), err error) {
	r.mu.Lock()
	if r.life.Err() != nil {
		r.mu.Unlock()
		return nil, nil, errStopping
	}
	r.tasks.Add(1)
	if s = r.slots[name]; s == nil {
		s = &slot{turn: make(chan struct{}, 1)}
		r.slots[name] = s
	}
	r.mu.Unlock()
	select {
	case s.turn <- struct{}{}:
	case <-ctx.Done():
		r.tasks.Done()
		return nil, nil, ctx.Err()
	}
	return s, func() {
		r.mu.Lock()
		s.loading, s.awaits = false, nil
		r.mu.Unlock()
		<-s.turn
		r.tasks.Done()
	}, nil
}

// retireAllBut retires the versions of e that keep does not share. Either may be nil.
func (r *Repository) retireAllBut(e, keep *entry) {
	if e == nil {
		return
	}
	for _, v := range e.versions {
		if keep == nil || !slices.Contains(keep.versions, v) {
			r.retire(v)
		}
	}
}

// build returns the entry that should be live, which is old if nothing has changed.
func (r *Repository) build(ctx context.Context, name string, o order, old *entry, last *failure) (*entry, *failure) {
	refused := o.insist
	fail := func(err error, files *survey) *failure { return &failure{err, files, time.Now(), refused} }
	var home store
	var files *survey
	var err error
	if o.files == nil {
		if home, files, err = r.locate(ctx, name); err != nil {
			return nil, fail(err, nil)
		}
	}
	if o.config != nil {
		files = nil
	}
	if !o.insist && last.stands(files, r.options.Mode) {
		return nil, last
	}
	f := &folder{name: name, files: files}
	if old != nil && sameFiles(old.folder.files, files) {
		f = old.folder
	}
	f.users.Add(1)
	defer f.release()
	if f.dir == "" {
		if err := r.fetch(ctx, f, home, o); err != nil {
			return nil, fail(err, nil)
		}
		if err := r.configure(f, o); err != nil {
			return nil, fail(err, files)
		}
	}
	steps, err := r.loadSteps(ctx, f, o)
	if err != nil {
		return nil, fail(f.Locate(err), nil)
	}
	refused = false
	next := &entry{folder: f}
	for _, number := range f.versions {
		v := old.reusable(f, number, steps)
		if v == nil {
			if v, err = r.loadVersion(ctx, f, number, steps); err != nil {
				r.retireAllBut(next, old)
				return nil, fail(err, files)
			}
		}
		next.versions = append(next.versions, v)
	}
	return next, nil
}

// fetch gives the folder its files: the client's, or else the store's.
func (r *Repository) fetch(ctx context.Context, f *folder, home store, o order) (err error) {
	room := func() (dir string, err error) {
		if f.temp, err = r.tempDir(); err != nil {
			return "", err
		}
		dir = filepath.Join(f.temp, f.name) // models may read their name from it
		return dir, os.Mkdir(dir, 0o700)
	}
	if o.files == nil {
		f.dir, err = home.fetch(ctx, f.name, room)
		return err
	}
	if f.dir, err = room(); err != nil {
		return err
	}
	return writeUploads(f.dir, o.files)
}

// configure gives the folder its config: the client's, or else the stored one.
func (r *Repository) configure(f *folder, o order) error {
	err := f.readConfig(&r.options)
	if o.config != nil {
		var stored *pb.ModelConfig
		if f.File != nil && o.files == nil {
			stored = f.Config
		}
		f.File = &config.File{Config: o.config}
		err = config.Confine(o.config, stored)
	}
	if err != nil {
		return err
	}
	return f.Locate(f.resolve(&r.options))
}

// reusable returns the entry's version if loading it from f would give the same again.
func (e *entry) reusable(f *folder, number int64, steps []*model.Model) *version {
	if e == nil || f.files == nil {
		return nil
	}
	part := strconv.FormatInt(number, 10)
	for _, v := range e.versions {
		was := v.folder.files
		if v.number == number && was != nil && was.stamps[""] == f.files.stamps[""] && was.stamps[part] == f.files.stamps[part] &&
			proto.Equal(v.folder.Config, f.Config) && slices.EqualFunc(v.steps, steps, func(a, b *model.Model) bool { return proto.Equal(a.Config, b.Config) }) {
			return v
		}
	}
	return nil
}

func (r *Repository) loadVersion(ctx context.Context, f *folder, number int64, steps []*model.Model) (*version, error) {
	if f.files != nil {
		r.trim(f.files.bytes / int64(max(len(versionsIn(f.dir)), 1)))
	}
	for attempt, start := 0, time.Now(); ; attempt++ {
		spec := &backends.Spec{Env: r.options.Env, Config: proto.CloneOf(f.Config), Dir: f.dir, Version: number}
		for _, step := range steps {
			spec.Steps = append(spec.Steps, step.Config)
		}
		r.options.applyDefaultBatch(spec)
		m, err := model.Load(ctx, r.options.Backends[backendOf(f.Config)], spec, r.options.Services)
		if err == nil {
			r.log.Info("loaded", "model", f.name, "version", number, "backend", backendOf(f.Config), "took", time.Since(start).Round(time.Millisecond))
			v := &version{Model: m, number: number, folder: f, steps: steps, drained: make(chan struct{}), closed: make(chan struct{})}
			v.users.Store(1)
			r.touch(v)
			f.users.Add(1)
			return v, nil
		}
		if _, isProblem := errors.AsType[*config.Problem](err); isProblem {
			return nil, fmt.Errorf("version %d: %w", number, f.Locate(err))
		}
		if attempt >= r.options.Retries || ctx.Err() != nil {
			return nil, fmt.Errorf("version %d: %w", number, err)
		}
	}
}

// applyDefaultBatch completes the config ahead of its backend, if a flag has set the batch size for that.
func (o *Options) applyDefaultBatch(spec *backends.Spec) {
	size, ok := o.DefaultBatch[spec.Config.Backend]
	if !ok {
		size, ok = o.DefaultBatch[""]
	}
	if ok && spec.AutoComplete {
		if signature, err := modelfile.Read(spec.File()); err == nil { // the backend reports a bad file
			signature.CompleteWith(spec.Config, size)
		}
	}
}
