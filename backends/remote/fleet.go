package remote

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// checkTimeout bounds a look-up and a health check.
const checkTimeout = 5 * time.Second

// A fleet is the servers of one model.
type fleet struct {
	loader
	settings
	log   *slog.Logger
	seats []*seat
	// contract is the first config that a server showed. The others must agree with it.
	contract   atomic.Pointer[pb.ModelConfig]
	overflowed atomic.Bool // a name has had more servers than seats

	stop    context.CancelFunc
	running sync.WaitGroup
}

// A seat is the place of one server. Its health is that of its instances.
type seat struct {
	name   string
	health backends.Health
	server atomic.Pointer[server] // nil while vacant

	mu     sync.Mutex // orders the changes of health and of server
	lastUp time.Time
}

func startFleet(l loader, s settings, log *slog.Logger) *fleet {
	ctx, stop := context.WithCancel(context.Background())
	f := &fleet{loader: l, settings: s, log: log, stop: stop}
	for _, a := range s.addresses {
		seats := make([]*seat, s.maxServers)
		if _, err := netip.ParseAddr(a.host); err == nil {
			seats = seats[:1]
		}
		for i := range seats {
			seats[i] = &seat{name: fmt.Sprintf("%v/%d", a, i), lastUp: time.Now()}
			seats[i].health.Set(backends.Restarting, fmt.Errorf("%v has not answered yet", a))
		}
		f.seats = append(f.seats, seats...)
		f.repeat(ctx, func(checking context.Context) { f.resolve(ctx, checking, a, seats) }, func() {})
	}
	return f
}

func (f *fleet) close() {
	f.stop()
	f.running.Wait()
}

// repeat runs check in the background, now and at each interval, until ctx ends. Then it runs last.
func (f *fleet) repeat(ctx context.Context, check func(context.Context), last func()) {
	f.running.Go(func() {
		defer last()
		for ctx.Err() == nil {
			checking, cancel := context.WithTimeout(ctx, checkTimeout)
			check(checking)
			cancel()
			pause(ctx, f.interval)
		}
	})
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
}

// resolve seats the servers that a stands for now. They last until they leave its answers, or life ends.
func (f *fleet) resolve(life, ctx context.Context, a address, seats []*seat) {
	ips, err := f.lookUp(ctx, "ip", a.host)
	var newcomers []string
	for _, ip := range ips {
		newcomers = append(newcomers, net.JoinHostPort(ip.Unmap().String(), a.port))
	}
	slices.Sort(newcomers)
	newcomers = slices.Compact(newcomers)
	vacancy := err
	for _, seat := range seats {
		s := seat.server.Load()
		if s == nil {
			continue
		}
		// A failed look-up is no reason to drop a server that passes its own checks.
		if i := slices.Index(newcomers, s.address); i >= 0 {
			newcomers = slices.Delete(newcomers, i, i+1)
		} else if err == nil {
			f.report(seat, s, fmt.Errorf("%s is no longer an address of %s", s.address, a.host), nil)
			s.retire()
		}
	}
	if vacancy == nil {
		vacancy = backends.ErrVacant
	}
	for _, seat := range seats {
		switch {
		case seat.server.Load() != nil:
		case len(newcomers) == 0:
			f.report(seat, nil, vacancy, nil)
		default:
			f.admit(life, seat, a, newcomers[0])
			newcomers = newcomers[1:]
		}
	}
	if len(newcomers) > 0 && f.overflowed.CompareAndSwap(false, true) {
		f.log.Warn("some remote servers are left out; raise the parameter "+paramMaxServers, "name", a.host, "left_out", newcomers)
	}
}

// admit seats a server and checks its health for as long as it stays.
func (f *fleet) admit(life context.Context, seat *seat, a address, at string) {
	s, err := dial(a, at, f.options)
	if err != nil {
		f.report(seat, nil, err, nil)
		return
	}
	life, s.retire = context.WithCancel(life)
	seat.server.Store(s)
	f.repeat(life, func(ctx context.Context) {
		if err := f.check(ctx, seat, s); life.Err() == nil {
			f.report(seat, s, err, s)
		}
	}, s.close)
}

// check returns why a server cannot take requests, or nil.
func (f *fleet) check(ctx context.Context, seat *seat, s *server) error {
	err := s.ready(ctx, f.name, f.version)
	if state, _ := seat.health.Get(); err != nil || state == backends.Up {
		return err
	}
	theirs, err := s.client.ModelConfig(ctx, f.name, f.version)
	if err == nil && theirs == nil {
		err = errors.New("it is empty")
	}
	if err != nil {
		return fmt.Errorf("%s: read the config of '%s': %w", s.address, f.name, err)
	}
	f.contract.CompareAndSwap(nil, theirs)
	if err := agree(f.contract.Load(), theirs); err != nil {
		return fmt.Errorf("%s serves another '%s' than the one that was loaded here: %w", s.address, f.name, err)
	}
	return nil
}

// report sets a seat's health from news about s, and leaves next in the seat.
// News about a server that has already left is dropped.
func (f *fleet) report(seat *seat, s *server, cause error, next *server) {
	seat.mu.Lock()
	defer seat.mu.Unlock()
	if !seat.server.CompareAndSwap(s, next) {
		return
	}
	was, oldCause := seat.health.Get()
	if cause == nil || was == backends.Up {
		seat.lastUp = time.Now()
	}
	state := backends.Restarting
	switch sticky := f.contract.Load().GetSequenceBatching() != nil; {
	case cause == nil:
		state = backends.Up
	case time.Since(seat.lastUp) >= f.patience:
		state = backends.Failed
	case sticky && was <= backends.Draining && (errors.Is(cause, errNotReady) || errors.Is(cause, context.DeadlineExceeded)):
		state = backends.Draining // the server may well have its sequences still, and will say if not
	}
	if state == was && fmt.Sprint(cause) == fmt.Sprint(oldCause) {
		return
	}
	if state == backends.Up {
		f.log.Info("a remote server is up", "address", s.address)
	} else if was == backends.Up {
		f.log.Warn("a remote server is down", "error", cause)
	}
	seat.health.Set(state, cause)
}

// await returns the seat that is up and has the fewest calls in flight, waiting while one may yet come up.
func (f *fleet) await(ctx context.Context) (*seat, error) {
	for ; ctx.Err() == nil; pause(ctx, f.interval/20) {
		var (
			best   *seat
			fewest int64
			hope   bool
			causes []error
		)
		for _, seat := range f.seats {
			state, cause := seat.health.Get()
			hope = hope || state != backends.Failed
			if s := seat.server.Load(); state == backends.Up && s != nil && (best == nil || s.calls.Load() < fewest) {
				best, fewest = seat, s.calls.Load()
			} else if !errors.Is(cause, backends.ErrVacant) && !slices.ContainsFunc(causes, func(e error) bool { return fmt.Sprint(e) == fmt.Sprint(cause) }) {
				causes = append(causes, cause)
			}
		}
		if best != nil {
			return best, nil
		}
		if !hope {
			return nil, protocol.Unavailable.Errorf("no remote server is ready: %w", errors.Join(causes...))
		}
	}
	return nil, ctx.Err()
}
