// Package workload makes the requests of a load test: from a model's
// description, with generated inputs or those of perf_analyzer's data files.
package workload

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// A Model is what a load test needs to know about one.
type Model struct {
	Name, Version   string // the empty version is the highest
	MaxBatch        int    // 0 if its tensors have no batch dimension
	Inputs, Outputs []Port
	Decoupled       bool
	// Sequences, StringIDs and Cached are also set if they hold for a model in Composing.
	Sequences, StringIDs, Cached bool
	// Composing lists the models that this one calls.
	Composing []*Model
}

// A Port is an input or an output.
type Port struct {
	Name     string
	Type     protocol.DataType
	Shape    protocol.Shape // without the batch dimension; -1 is any size
	Optional bool
	// Document marks a BYTES input that a data file gives as any JSON value, to be sent as its text.
	Document bool

	declared protocol.Shape // the model's own, where Shape may be the user's
}

// maxNesting stops a server whose ensembles name each other.
const maxNesting = 16

// Describe asks a server about a model. Of a server that has no model configs it needs only the metadata.
func Describe(ctx context.Context, client *kserve.Client, name, version string) (*Model, error) {
	return describe(ctx, client, name, version, 0)
}

func describe(ctx context.Context, client *kserve.Client, name, version string, depth int) (*Model, error) {
	if depth > maxNesting {
		return nil, fmt.Errorf("ensembles nest more than %d deep at model %q", maxNesting, name)
	}
	metadata, err := client.ModelMetadata(ctx, name, version)
	if err != nil {
		return nil, fmt.Errorf("failed to get model metadata: %w", err)
	}
	config, err := client.ModelConfig(ctx, name, version)
	if err != nil && !errors.Is(err, protocol.NotFound) && !errors.Is(err, protocol.Unsupported) {
		return nil, fmt.Errorf("failed to get model config: %w", err)
	}
	m := &Model{
		Name: name, Version: version, MaxBatch: int(config.GetMaxBatchSize()),
		Decoupled: config.GetModelTransactionPolicy().GetDecoupled(),
		Sequences: config.GetSequenceBatching() != nil,
		Cached:    config.GetResponseCache().GetEnable(),
	}
	m.Inputs, m.Outputs = m.ports(metadata.Inputs), m.ports(metadata.Outputs)
	for _, input := range config.GetInput() {
		if port := find(m.Inputs, input.Name); port != nil {
			port.Optional = input.Optional
		}
	}
	for _, input := range config.GetSequenceBatching().GetControlInput() {
		m.StringIDs = m.StringIDs || slices.ContainsFunc(input.Control, func(c *pb.ModelSequenceBatching_Control) bool {
			return c.Kind == pb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_CORRID && c.DataType == pb.DataType_TYPE_STRING
		})
	}
	for _, step := range config.GetEnsembleScheduling().GetStep() {
		version := ""
		if step.ModelVersion >= 0 {
			version = strconv.FormatInt(step.ModelVersion, 10)
		}
		if slices.ContainsFunc(m.Composing, func(c *Model) bool { return c.Name == step.ModelName && c.Version == version }) {
			continue
		}
		part, err := describe(ctx, client, step.ModelName, version, depth+1)
		if err != nil {
			return nil, err
		}
		m.Composing = append(m.Composing, part)
		m.Sequences, m.StringIDs, m.Cached = m.Sequences || part.Sequences, m.StringIDs || part.StringIDs, m.Cached || part.Cached
	}
	return m, nil
}

func (m *Model) ports(tensors []*pb.ModelMetadataResponse_TensorMetadata) (ports []Port) {
	for _, t := range tensors {
		port := Port{Name: t.Name, Type: protocol.ParseDataType(t.Datatype), Shape: t.Shape}
		if m.MaxBatch > 0 && len(port.Shape) > 0 {
			port.Shape = port.Shape[1:]
		}
		ports = append(ports, port)
	}
	return ports
}

func find(ports []Port, name string) *Port {
	if i := slices.IndexFunc(ports, func(p Port) bool { return p.Name == name }); i >= 0 {
		return &ports[i]
	}
	return nil
}

func names(ports []Port) (list []string) {
	for _, port := range ports {
		list = append(list, port.Name)
	}
	return list
}
