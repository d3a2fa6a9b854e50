// Package remote serves a model that runs on other KServe v2 servers, over gRPC.
//
// A model's instances are fixed at load, while DNS answers change. So each
// address has a fixed number of seats, which servers take and leave, and each
// seat has an instance for every request that its server may have in flight.
package remote

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// maxInstances stops a typo from exhausting the gateway.
const maxInstances = 8192

// A loader holds what tests replace.
type loader struct {
	lookUp func(ctx context.Context, network, host string) ([]netip.Addr, error)
	// interval separates one look-up, or one health check, from the next.
	interval time.Duration
	// patience is how long a load or a request waits for a server to come up.
	patience time.Duration
}

// Load is the backends.Loader.
func Load(ctx context.Context, spec *backends.Spec) (*backends.Model, error) {
	return loader{net.DefaultResolver.LookupNetIP, time.Second, 15 * time.Second}.load(ctx, spec)
}

func (l loader) load(ctx context.Context, spec *backends.Spec) (*backends.Model, error) {
	s, err := readSettings(spec)
	if err != nil {
		return nil, err
	}
	f := startFleet(l, s, spec.Log.With("model", spec.Config.Name))
	model, err := f.model(ctx, spec)
	if err != nil {
		f.close()
	}
	return model, err
}

func (f *fleet) model(ctx context.Context, spec *backends.Spec) (*backends.Model, error) {
	c := spec.Config
	_, err := f.await(ctx)
	switch theirs := f.contract.Load(); {
	case theirs != nil:
		if spec.AutoComplete {
			complete(c, theirs)
		}
		if err := agree(c, theirs); err != nil {
			return nil, fmt.Errorf("the config differs from the remote model's: %w", err)
		}
	case len(c.Input) == 0 && len(c.Output) == 0:
		return nil, fmt.Errorf("%w; to load while every server is down, list the inputs and outputs in the config", err)
	default:
		f.contract.CompareAndSwap(nil, c)
	}
	count := f.inFlight
	if count == 0 {
		count = defaultInFlight(f.contract.Load())
	}
	if count*len(f.seats) > maxInstances {
		return nil, fmt.Errorf("%d servers with %d requests in flight each exceed %d in all; lower %s or %s", len(f.seats), count, maxInstances, paramMaxServers, paramInFlight)
	}
	if sequences := c.GetSequenceBatching(); sequences != nil {
		confine(sequences)
	}
	c.InstanceGroup = []*pb.ModelInstanceGroup{{Name: c.Name, Kind: pb.ModelInstanceGroup_KIND_MODEL, Count: int32(count * len(f.seats))}}
	model := &backends.Model{Close: f.close}
	// The seats take turns, so that a scheduler that prefers the first idle instance spreads the load.
	for i := range count {
		for _, seat := range f.seats {
			model.Instances = append(model.Instances, &backends.Instance{
				Placement: device.Placement{Name: fmt.Sprintf("%s_%d", seat.name, i), Kind: pb.ModelInstanceGroup_KIND_MODEL, Device: seat.name},
				Executor:  &executor{fleet: f, seat: seat, decoupled: config.Decoupled(c), sticky: c.GetSequenceBatching() != nil},
				Health:    &seat.health,
			})
		}
	}
	return model, nil
}
