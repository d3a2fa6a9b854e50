package rpc

import (
	"context"
	"fmt"
	"slices"
	"strconv"

	"github.com/neso/neso/gateway/model"
	"github.com/neso/neso/gateway/shm"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
)

// InferOnce runs a request that came by a call with room for just one response.
func (s *Service) InferOnce(ctx context.Context, req *protocol.Request) (*protocol.Response, error) {
	m, err := s.Repository.Model(req.Model, req.Version)
	if err != nil {
		return nil, err
	}
	if config.Decoupled(m.Config) {
		return nil, protocol.Unsupported.Errorf("model '%s' has a decoupled transaction policy: call it on a gRPC stream or through generate_stream", req.Model)
	}
	return protocol.InferOne(ctx, s, req)
}

// Infer implements protocol.Inferer for every transport. Shared memory and classification
// begin and end here: models see plain tensors and plain lists of outputs.
func (s *Service) Infer(ctx context.Context, req *protocol.Request, emit func(*protocol.Response) error) error {
	s.governor.Count()
	for i := range req.Inputs {
		if t := &req.Inputs[i]; t.Region != nil {
			if err := s.fetch(t); err != nil {
				return err
			}
		}
	}
	if !slices.ContainsFunc(req.Outputs, func(o protocol.Output) bool { return o.Classes > 0 || o.Region != nil }) {
		return s.Repository.Infer(ctx, req, emit)
	}
	m, err := s.Repository.Model(req.Model, req.Version)
	if err != nil {
		return err
	}
	conversions := map[string]func(*protocol.Tensor) error{}
	for i, out := range req.Outputs {
		switch {
		case out.Classes > 0 && out.Region != nil:
			return protocol.InvalidArgument.Errorf("output '%s' can't set both 'shared_memory_region' and 'classification'", out.Name)
		case out.Classes > 0 && m.Config.Backend == "remote": // its servers have the labels
			continue
		case out.Classes > 0:
			labels := s.labels(m, out.Name)
			conversions[out.Name] = func(t *protocol.Tensor) error { return classify(t, out.Classes, m.Config.MaxBatchSize > 0, labels) }
		case out.Region != nil:
			window, err := s.regions.Open(*out.Region)
			if err != nil {
				return err
			}
			defer window.Close() //nolint:gocritic // it lasts as long as the request
			conversions[out.Name] = func(t *protocol.Tensor) error { return deliver(t, window, out.Region) }
		}
		req.Outputs[i].Classes, req.Outputs[i].Region = 0, nil
	}
	return s.Repository.Infer(ctx, req, func(resp *protocol.Response) error {
		for i := range resp.Outputs {
			t := &resp.Outputs[i]
			if convert := conversions[t.Name]; convert != nil {
				if err := convert(t); err != nil {
					err = fmt.Errorf("output '%s': %w", t.Name, err)
					resp.Release()
					return err
				}
			}
		}
		return emit(resp)
	})
}

// fetch copies an input out of the client's shared memory.
func (s *Service) fetch(t *protocol.Tensor) error {
	window, err := s.regions.Open(*t.Region)
	if err != nil {
		return err
	}
	defer window.Close()
	t.Release()
	if t.Buffer, err = s.Pool.Get(int(t.Region.Size)); err != nil {
		return err
	}
	t.Region = nil
	return window.Load(t.Data)
}

// deliver moves an output into the client's shared memory.
func deliver(t *protocol.Tensor, window *shm.Window, at *protocol.Region) error {
	defer t.Release()
	t.Region = at
	return window.Store(t.Data)
}

// labels returns an output's class names. An ensemble with none of its own has those of the step that makes the output.
func (s *Service) labels(m *model.Model, output string) []string {
	if labels := m.Labels[output]; labels != nil {
		return labels
	}
	for _, step := range m.Config.GetEnsembleScheduling().GetStep() {
		for inner, outer := range step.OutputMap {
			version := ""
			if step.ModelVersion >= 0 {
				version = strconv.FormatInt(step.ModelVersion, 10)
			}
			if part, err := s.Repository.Model(step.ModelName, version); outer == output && err == nil {
				return s.labels(part, inner)
			}
		}
	}
	return nil
}
