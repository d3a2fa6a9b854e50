package video

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/yolo"
)

const (
	pollInterval = 100 * time.Millisecond
	callTimeout  = time.Minute // or the wait, if that is longer
)

// A server is a client that waits out loading and restarts.
type server struct {
	*kserve.Client
	wait    time.Duration
	notify  func(string)
	waiting atomic.Bool // keeps it to one note for all the requests in flight
}

// patiently repeats try while it fails with an Unavailable error, for as long as the server may be away.
func (s *server) patiently(ctx context.Context, try func(context.Context) error) error {
	var deadline time.Time
	for {
		call, cancel := context.WithTimeout(ctx, max(s.wait, callTimeout))
		err := try(call)
		cancel()
		if !errors.Is(err, protocol.Unavailable) || ctx.Err() != nil {
			s.waiting.Store(false)
			return err
		}
		if deadline = cmp.Or(deadline, time.Now().Add(s.wait)); !time.Now().Before(deadline) {
			return fmt.Errorf("gave up after %v: %w", s.wait, err)
		}
		if !s.waiting.Swap(true) {
			s.notify(fmt.Sprintf("waiting up to %v for the server: %v", s.wait, err))
		}
		if !sleep(ctx, pollInterval) {
			return ctx.Err()
		}
	}
}

// sleep reports whether the time passed before ctx ended.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
		return false
	}
}

// find waits for a model, and reports whether its fast ensemble is ready too.
func (s *server) find(ctx context.Context, model string) (fast bool, err error) {
	err = s.patiently(ctx, func(ctx context.Context) error {
		settled, err := s.ServerReady(ctx) // first, in case loading ends between these calls
		if err != nil {
			return err
		}
		index, _ := s.RepositoryIndex(ctx, false) // it may be restricted
		var names []string
		var failure error
		for _, m := range index {
			switch names = append(names, m.Name); {
			case (m.Name == model || m.Name == model+yolo.DetectSuffix) && m.State == "LOADING":
				return protocol.Unavailable.Errorf("model '%s' is loading", m.Name)
			case m.Name == model:
				failure = fmt.Errorf("model '%s' is not ready: %s", model, cmp.Or(m.Reason, "it has not been loaded"))
			}
		}
		ready, _ := s.ModelReady(ctx, model, "") // some servers fail for an absent model
		fast, _ = s.ModelReady(ctx, model+yolo.DetectSuffix, "")
		if failure = cmp.Or(failure, fmt.Errorf("the server has no model '%s'; it has %q", model, names)); ready {
			return nil
		} else if !settled {
			return protocol.Unavailable.Errorf("%w", failure)
		}
		return failure
	})
	return fast, err
}

// retry repeats a request, which must be safe to repeat, while its model is away.
// A server that is stopping or starting may give any error, so only one that persists beside a ready model is final.
func (s *server) retry(ctx context.Context, model string, request func(context.Context) error) error {
	strikes := 0
	return s.patiently(ctx, func(ctx context.Context) error {
		for {
			err := request(ctx)
			if err == nil || ctx.Err() != nil || errors.Is(err, protocol.Unavailable) {
				return err
			}
			if ready, _ := s.ModelReady(ctx, model, ""); !ready {
				return protocol.Unavailable.Errorf("%w", err)
			}
			if strikes++; strikes == 3 {
				return err
			}
		}
	})
}
