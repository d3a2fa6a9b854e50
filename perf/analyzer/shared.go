package analyzer

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/protocol"
)

// minOutputSize is perf_analyzer's room for each item of an output of dynamic size.
const minOutputSize = 102400

// shared keeps a test's tensors in shared memory. It leaves other clients' regions alone.
type shared struct {
	client *kserve.Client
	inputs map[*workload.Step][]protocol.Tensor
	names  []string // of the outputs
	sizes  []int
	// Requests write over each other's outputs, unless those are to be checked.
	checked bool

	mu      sync.Mutex
	regions []*kserve.SharedMemory
	spare   []*sharedOutputs
}

type sharedOutputs struct {
	list   []protocol.Output
	memory *kserve.SharedMemory
}

// share moves the test's inputs to shared memory, and makes room for its outputs.
func (t *test) share(ctx context.Context) error {
	s := &shared{client: t.control, inputs: map[*workload.Step][]protocol.Tensor{}}
	var steps []*workload.Step
	for _, stream := range t.data.Streams {
		for i := range stream {
			steps, s.checked = append(steps, &stream[i]), s.checked || stream[i].Expected != nil
		}
	}
	if err := s.sizeOutputs(ctx, t, slices.MaxFunc(steps, func(a, b *workload.Step) int { return cmp.Compare(inputSize(a), inputSize(b)) })); err != nil {
		return err
	}
	t.shared = s
	total := 0
	for _, step := range steps {
		total += inputSize(step)
	}
	memory, err := s.allocate(ctx, total)
	if err != nil {
		return err
	}
	offset := 0
	for _, step := range steps {
		for _, input := range step.Request.Inputs {
			region := memory.Region(offset, copy(memory.Data[offset:], input.Data))
			s.inputs[step] = append(s.inputs[step], protocol.Tensor{Name: input.Name, Type: input.Type, Shape: input.Shape, Region: region})
			offset += aligned(len(input.Data))
		}
	}
	outputs, err := s.takeOutputs(ctx)
	if err == nil {
		s.returnOutputs(outputs)
	}
	return err
}

func aligned(size int) int { return (size + 63) &^ 63 }

func inputSize(step *workload.Step) (size int) {
	for _, input := range step.Request.Inputs {
		size += aligned(len(input.Data))
	}
	return size
}

// sizeOutputs allows an output of dynamic size twice what a trial of the largest step returns.
func (s *shared) sizeOutputs(ctx context.Context, t *test, largest *workload.Step) (err error) {
	var trial map[string]int
	for _, port := range t.model.Outputs {
		count, fixed := port.Shape.Count()
		size := count * port.Type.Size() * t.inputs.Batch
		if !fixed || port.Type == protocol.Bytes {
			if trial == nil && t.outputSize == 0 {
				if trial, err = t.outputSizes(ctx, largest); err != nil {
					return fmt.Errorf("trial request: %w", err)
				}
			}
			size = max(2*trial[port.Name], cmp.Or(t.outputSize, minOutputSize)*t.inputs.Batch)
		}
		s.names, s.sizes = append(s.names, port.Name), append(s.sizes, size)
	}
	return nil
}

func (t *test) outputSizes(ctx context.Context, step *workload.Step) (map[string]int, error) {
	req, sizes, target := t.template, map[string]int{}, t.newTarget()
	defer target.close()
	if req.Inputs = step.Request.Inputs; t.model.Sequences {
		req.Sequence = protocol.Sequence{ID: sequenceID(t.firstID, t.model.StringIDs), Start: true, End: true}
	}
	_, err := target.send(ctx, &req, func(resp *protocol.Response) {
		for _, out := range resp.Outputs {
			sizes[out.Name] = max(sizes[out.Name], len(out.Data))
		}
		resp.Release()
	})
	return sizes, err
}

func (s *shared) allocate(ctx context.Context, size int) (*kserve.SharedMemory, error) {
	memory, err := s.client.Share(ctx, max(size, 1))
	if err != nil {
		return nil, fmt.Errorf("--shared-memory system: %w", err)
	}
	s.regions = append(s.regions, memory)
	return memory, nil
}

func (s *shared) takeOutputs(ctx context.Context) (*sharedOutputs, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := len(s.spare) - 1; last >= 0 {
		outputs := s.spare[last]
		if s.checked {
			s.spare = s.spare[:last]
		}
		return outputs, nil
	}
	total := 0
	for _, size := range s.sizes {
		total += aligned(size)
	}
	memory, err := s.allocate(ctx, total)
	if err != nil {
		return nil, err
	}
	outputs, offset := &sharedOutputs{memory: memory}, 0
	for i, size := range s.sizes {
		outputs.list = append(outputs.list, protocol.Output{Name: s.names[i], Region: memory.Region(offset, size)})
		offset += aligned(size)
	}
	return outputs, nil
}

func (s *shared) returnOutputs(outputs *sharedOutputs) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.spare, outputs) {
		s.spare = append(s.spare, outputs)
	}
}

// resolve returns a response's tensors with the bytes that the server left in o, which may be nil.
func (o *sharedOutputs) resolve(tensors []protocol.Tensor) (resolved []protocol.Tensor) {
	if o == nil {
		return tensors
	}
	for _, out := range o.list {
		t := protocol.Find(tensors, out.Name)
		if t == nil {
			continue
		}
		data := o.memory.Data[out.Region.Offset:][:out.Region.Size]
		count, _ := t.Shape.Count()
		size := count * t.Type.Size()
		for element := range protocol.Elements(data) {
			if count--; count < 0 || t.Type != protocol.Bytes {
				break
			}
			size += 4 + len(element)
		}
		resolved = append(resolved, protocol.NewTensor(t.Name, t.Type, t.Shape, data[:min(size, len(data))]))
	}
	return resolved
}

func (s *shared) close(ctx context.Context) (err error) {
	for _, memory := range s.regions {
		err = errors.Join(err, memory.Close(ctx))
	}
	return err
}
