package backends

import "sync"

// A State says whether an instance can take work.
type State int

// The states of an instance, best first.
const (
	Up         State = iota
	Draining         // runs the sequences that it has, but should get no more
	Restarting       // expected back soon, so work may wait for it
	Failed           // its last restart failed
)

// Health is the state of the instances that live and die together. The nil Health is always up.
type Health struct {
	// Probe, if set before the model serves, returns why instances that are up do not call themselves ready.
	Probe func() error

	mu       sync.Mutex
	state    State
	cause    error
	watchers []func()
}

// Get returns the state and, unless it is Up, its cause.
func (h *Health) Get() (State, error) {
	if h == nil {
		return Up, nil
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.state, h.cause
}

// Ready returns why readiness checks should fail, or nil. It may ask the model, so it may take seconds.
func (h *Health) Ready() error {
	if _, cause := h.Get(); cause != nil || h == nil || h.Probe == nil {
		return cause
	}
	return h.Probe()
}

// Set changes the state, then calls the watchers.
func (h *Health) Set(state State, cause error) {
	h.mu.Lock()
	h.state, h.cause = state, cause
	watchers := h.watchers
	h.mu.Unlock()
	for _, changed := range watchers {
		changed()
	}
}

// Watch calls changed after each change of state.
func (h *Health) Watch(changed func()) {
	if h != nil {
		h.mu.Lock()
		defer h.mu.Unlock()
		h.watchers = append(h.watchers, changed)
	}
}
