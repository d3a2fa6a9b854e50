package workload

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/neso/neso/protocol"
)

// MaxRequest is the most bytes of input in one request: what a gRPC message can hold.
const MaxRequest = 1<<31 - 1

// Options say what the requests hold. The zero value asks for a batch of one, at random.
type Options struct {
	Batch  int
	Shapes map[string]protocol.Shape // by input, without the batch dimension
	// Seed, Zero, StringLength and StringData are for generated inputs.
	Seed         uint64
	Zero         bool
	StringLength int // 0 is 128
	StringData   string
	// Warn, if set, hears of what is doubtful but not wrong.
	Warn func(format string, args ...any)
}

func (o Options) warn(format string, args ...any) {
	if o.Warn != nil {
		o.Warn(format, args...)
	}
}

// Data is a set of requests, whose bytes must not be changed.
type Data struct {
	// Streams holds one series of steps for each kind of sequence. A model without sequences has one.
	Streams [][]Step
}

// A Step is one request, and the outputs that it must get, if they are known.
type Step struct {
	Request  protocol.Request
	Expected []protocol.Tensor
	origin   string // the file and entry
}

// Step returns the nth step of the first stream, which repeats without end.
func (d *Data) Step(n int) *Step { return &d.Streams[0][n%len(d.Streams[0])] }

// Request returns the nth step's request, which callers share.
func (d *Data) Request(n int) *protocol.Request { return &d.Step(n).Request }

// ErrMismatch marks a response that differs from the validation data.
var ErrMismatch = errors.New("output does not match the validation data")

// Check compares outputs with the expected ones, byte for byte.
func (s *Step) Check(outputs []protocol.Tensor) error {
	for _, want := range s.Expected {
		if got := protocol.Find(outputs, want.Name); got == nil || !bytes.Equal(got.Data, want.Data) {
			return fmt.Errorf("%w: %q for %s", ErrMismatch, want.Name, s.origin)
		}
	}
	return nil
}

// assemble turns steps of one item each into the model's requests.
func assemble(m *Model, o Options, streams [][]Step) (*Data, error) {
	if !m.Sequences {
		streams = [][]Step{slices.Concat(streams...)}
	}
	for i, steps := range streams {
		if m.MaxBatch > 0 {
			var err error
			if steps, err = batches(steps, max(o.Batch, 1)); err != nil {
				return nil, err
			}
		}
		for j := range steps {
			steps[j].Request.Model, steps[j].Request.Version = m.Name, m.Version
		}
		streams[i] = steps
	}
	return &Data{streams}, nil
}

// batches takes size steps at a time, going round until a batch would start at the first again.
func batches(steps []Step, size int) (list []Step, err error) {
	inputs := column{steps: steps, size: size, of: func(s Step) []protocol.Tensor { return s.Request.Inputs }, sameShape: true}
	expected := column{steps: steps, size: size, of: func(s Step) []protocol.Tensor { return s.Expected }}
	for first := 0; first > 0 || list == nil; first = (first + size) % len(steps) {
		batch := Step{origin: steps[first].origin}
		if batch.Request.Inputs, err = inputs.batch(first); err != nil {
			return nil, err
		}
		if batch.Expected, err = expected.batch(first); err != nil {
			return nil, err
		}
		list = append(list, batch)
	}
	return list, nil
}

// A column lays each tensor's steps end to end once, so that batches which overlap share their bytes.
type column struct {
	steps     []Step
	size      int
	of        func(Step) []protocol.Tensor
	sameShape bool
	joined    map[string]joined
}

type joined struct {
	data   []byte
	starts []int
}

func (c *column) batch(first int) ([]protocol.Tensor, error) {
	tensors, bytes := slices.Clone(c.of(c.steps[first])), 0
	for i := range c.size {
		other := c.steps[(first+i)%len(c.steps)]
		if !slices.EqualFunc(tensors, c.of(other), func(a, b protocol.Tensor) bool {
			bytes += len(b.Data)
			return a.Name == b.Name && (!c.sameShape || slices.Equal(a.Shape, b.Shape))
		}) {
			return nil, fmt.Errorf("%s and %s cannot share a batch: their tensors or shapes differ", c.steps[first].origin, other.origin)
		}
	}
	if bytes > MaxRequest {
		return nil, errTooLarge
	}
	for i := range tensors {
		t := &tensors[i]
		if t.Shape = slices.Concat(protocol.Shape{int64(c.size)}, t.Shape); c.size > 1 {
			j := c.join(t.Name)
			t.Data = j.data[j.starts[first]:j.starts[first+c.size]]
		}
	}
	return tensors, nil
}

var errTooLarge = errors.New("the inputs of one request would be more than 2 GiB")

func (c *column) join(name string) joined {
	j, ok := c.joined[name]
	if ok {
		return j
	}
	pieces := make([][]byte, len(c.steps)+c.size-1)
	j.starts = []int{0}
	for i := range pieces {
		if t := protocol.Find(c.of(c.steps[i%len(c.steps)]), name); t != nil {
			pieces[i] = t.Data
		}
		j.starts = append(j.starts, j.starts[i]+len(pieces[i]))
	}
	if j.data = slices.Concat(pieces...); c.joined == nil {
		c.joined = map[string]joined{}
	}
	c.joined[name] = j
	return j
}
