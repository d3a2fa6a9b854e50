package python

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"

	"google.golang.org/protobuf/encoding/protojson"

	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// services are what the server does for one instance.
type services struct {
	*model
	log *slog.Logger
}

// A controller is an Inferer that also loads and unloads models, under the rules that hold for a client.
type controller interface {
	ModelReady(name, version string) bool
	Load(ctx context.Context, name, config string, files map[string][]byte) error
	Unload(ctx context.Context, name string, dependents bool) error
}

// A query is the Meta of a Query or Note. It has one field set.
type query struct {
	Log *struct {
		Level int
		Text  string
	}
	// Complete offers the result of auto_complete_config, if any, for the final config.
	Complete *struct{ Config *json.RawMessage }
	Metric   *definition
	Update   *update
	Ready    *struct{ Name, Version string }
	Load     *struct {
		Name, Config string
		Files        map[string][]byte
	}
	Unload *struct {
		Name       string
		Dependents bool
	}
}

func (s *services) oblige(ctx context.Context, meta []byte) (any, error) {
	var q query
	if err := json.Unmarshal(meta, &q); err != nil {
		return nil, err
	}
	models, canControl := s.spec.Inferer.(controller)
	switch {
	case q.Log != nil:
		s.log.Log(ctx, slog.Level(q.Log.Level), q.Log.Text)
		return nil, nil
	case q.Complete != nil:
		s.completion.Do(func() { s.complete, s.completeErr = completeConfig(s.spec.Config, q.Complete.Config) })
		return string(s.complete), s.completeErr
	case q.Metric != nil:
		return s.series.define(s.spec.Metrics, q.Metric)
	case q.Update != nil:
		return s.series.apply(q.Update)
	case !canControl:
	case q.Ready != nil:
		return models.ModelReady(q.Ready.Name, q.Ready.Version), nil
	case q.Load != nil:
		return nil, models.Load(ctx, q.Load.Name, q.Load.Config, q.Load.Files)
	case q.Unload != nil:
		return nil, models.Unload(ctx, q.Unload.Name, q.Unload.Dependents)
	}
	return nil, errors.New("this server does not offer that service")
}

// completeConfig takes the fields that a model may fill in from offer, and returns c as JSON.
func completeConfig(c *pb.ModelConfig, offer *json.RawMessage) ([]byte, error) {
	if offer != nil {
		var from pb.ModelConfig
		if err := protojson.Unmarshal(*offer, &from); err != nil {
			return nil, fmt.Errorf("auto_complete_config made an invalid config: %w", err)
		}
		c.MaxBatchSize, c.Input, c.Output = from.MaxBatchSize, from.Input, from.Output
		c.SchedulingChoice, c.ModelTransactionPolicy = from.SchedulingChoice, from.ModelTransactionPolicy
		config.SetDefaults(c)
	}
	if err := config.Validate(c); err != nil {
		return nil, err
	}
	return pb.JSON(c)
}
