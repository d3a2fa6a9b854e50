// Package model is one loaded version of a model: it checks requests against
// the config, hands them to a scheduler, and shapes the responses.
package model

import (
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/gateway/cache"
	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/gateway/schedule"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// A Model serves requests from any number of goroutines.
type Model struct {
	Config  *pb.ModelConfig // complete; never changed
	Version string
	Dir     string
	Labels  map[string][]string // class names, by output
	Stats   *observe.Stats

	backend         *backends.Model
	scheduler       schedule.Scheduler
	inputs, outputs map[string]*port
	required        int // inputs
}

// A port is an input or output of the config, with its shapes worked out.
type port struct {
	dataType protocol.DataType
	client   protocol.Shape
	model    protocol.Shape // nil without a reshape
	optional bool
}

// Services are what a server's models share.
type Services struct {
	Observer *observe.Observer
	Cache    *cache.Cache // nil for none
}

// Load loads the version that spec describes.
func Load(ctx context.Context, load backends.Loader, spec *backends.Spec, services Services) (*Model, error) {
	start := time.Now()
	backend, err := load(ctx, spec)
	if err != nil {
		return nil, err
	}
	c := spec.Config
	m := &Model{Config: c, Version: strconv.FormatInt(spec.Version, 10), Dir: spec.Dir, backend: backend}
	if err := m.prepare(ctx, services); err != nil {
		m.Close()
		return nil, err
	}
	m.Stats = services.Observer.Watch(observe.Subject{Config: c, Version: m.Version, LoadTime: time.Since(start), Instances: backend.Instances, Pending: m.scheduler.Pending})
	return m, nil
}

func (m *Model) prepare(ctx context.Context, services Services) (err error) {
	c := m.Config
	config.SetDefaults(c)
	if err := config.Validate(c); err != nil {
		return err
	}
	if m.Labels, err = ReadLabels(c, m.Dir); err != nil {
		return err
	}
	m.inputs, m.outputs = ports(c, c.Input), ports(c, c.Output)
	for _, in := range c.Input {
		if m.inputs[in.Name].optional = in.Optional; !in.Optional {
			m.required++
		}
	}
	if err := m.warmUp(ctx); err != nil {
		return err
	}
	if m.backend.Direct != nil {
		m.scheduler = schedule.Direct{Inferer: m.backend.Direct}
	} else if m.scheduler, err = schedule.New(c, m.Dir, m.backend.Instances); err != nil {
		return err
	}
	switch {
	case !c.GetResponseCache().GetEnable() || services.Cache == nil || c.GetSequenceBatching() != nil:
	case config.Decoupled(c):
		return &config.Problem{Field: "response_cache", Text: "a decoupled model's responses cannot be cached"}
	default:
		m.scheduler = schedule.Cached{Scheduler: m.scheduler, Shelf: services.Cache.NewShelf()}
	}
	return nil
}

func ports[T config.Tensor](c *pb.ModelConfig, tensors []T) map[string]*port {
	ports := make(map[string]*port, len(tensors))
	for _, t := range tensors {
		p := &port{dataType: protocol.DataType(t.GetDataType()), client: config.ClientShape(c, t)}
		if t.GetReshape() != nil {
			p.model = config.ModelShape(c, t)
		}
		ports[t.GetName()] = p
	}
	return ports
}

// Close frees the model. No request may be in flight.
func (m *Model) Close() {
	if m.Stats != nil {
		m.Stats.Close()
	}
	if m.backend.Close != nil {
		m.backend.Close()
	}
}

// Down returns why no instance can take work, or nil if one can.
func (m *Model) Down() (cause error) {
	for _, instance := range m.backend.Instances {
		if _, cause = instance.Health.Get(); cause == nil {
			break
		}
	}
	return cause
}

// Ready is like Down, but also asks a model that has an opinion, which can take seconds.
func (m *Model) Ready() (cause error) {
	for _, instance := range m.backend.Instances {
		if cause = instance.Health.Ready(); cause == nil {
			break
		}
	}
	return cause
}

// Infer implements protocol.Inferer.
func (m *Model) Infer(ctx context.Context, req *protocol.Request, emit func(*protocol.Response) error) error {
	start := time.Now()
	ctx = m.Stats.Begin(ctx, req)
	rows, err := m.admit(req)
	if err != nil {
		m.Stats.Record(ctx, &observe.Sample{Request: req, Start: start, End: time.Now(), Err: err})
		return err
	}
	job := schedule.NewJob(ctx, req, rows, start)
	err = m.scheduler.Run(job, func(resp *protocol.Response) error {
		if err := m.finish(req, resp); err != nil {
			resp.Release()
			return err
		}
		m.Stats.Sent(ctx, resp)
		return emit(resp)
	})
	job.Sample.End, job.Sample.Err = time.Now(), err
	m.Stats.Record(ctx, &job.Sample)
	return err
}

// finish turns a backend's response into the one that req asked for.
func (m *Model) finish(req *protocol.Request, resp *protocol.Response) error {
	resp.Model, resp.Version, resp.ID = m.Config.Name, m.Version, req.ID
	kept := resp.Outputs[:0]
	for _, t := range resp.Outputs {
		if m.outputs[t.Name] != nil && req.Wants(t.Name) {
			kept = append(kept, t)
		} else {
			t.Release()
		}
	}
	resp.Outputs = kept
	for i := range kept {
		t := &kept[i]
		if p := m.outputs[t.Name]; p.model != nil {
			if !t.Shape.Matches(p.model) {
				return protocol.Internal.Errorf("model '%s' returned output '%s' with shape %v, but its reshape expects %v", m.Config.Name, t.Name, t.Shape, p.model)
			}
			t.Shape = config.Reshape(t.Shape, p.model, p.client)
		}
	}
	if len(req.Outputs) > 1 {
		position := func(t protocol.Tensor) int {
			return slices.IndexFunc(req.Outputs, func(o protocol.Output) bool { return o.Name == t.Name })
		}
		slices.SortFunc(kept, func(a, b protocol.Tensor) int { return position(a) - position(b) })
	}
	return nil
}

// Metadata describes the model as clients see it, apart from its list of versions.
func (m *Model) Metadata() *pb.ModelMetadataResponse {
	c := m.Config
	metadata := &pb.ModelMetadataResponse{Name: c.Name, Platform: c.Platform, Inputs: describe(c, c.Input), Outputs: describe(c, c.Output)}
	if c.Platform == "" {
		metadata.Platform = c.Backend
	}
	return metadata
}

func describe[T config.Tensor](c *pb.ModelConfig, tensors []T) (list []*pb.ModelMetadataResponse_TensorMetadata) {
	for _, t := range tensors {
		list = append(list, &pb.ModelMetadataResponse_TensorMetadata{
			Name: t.GetName(), Datatype: protocol.DataType(t.GetDataType()).String(), Shape: config.ClientShape(c, t),
		})
	}
	return list
}
