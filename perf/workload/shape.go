package workload

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/neso/neso/protocol"
)

// ParseShape reads NAME:d,d,... The name may itself hold colons.
func ParseShape(text string) (name string, shape protocol.Shape, err error) {
	colon := strings.LastIndex(text, ":")
	if colon <= 0 {
		return "", nil, errors.New("expected an input's name and its sizes, such as images:3,640,640")
	}
	for field := range strings.SplitSeq(text[colon+1:], ",") {
		size, err := strconv.ParseInt(strings.TrimSpace(field), 10, 64)
		if err != nil || size < 0 {
			return "", nil, fmt.Errorf("%q is not a size", field)
		}
		shape = append(shape, size)
	}
	return text[:colon], shape, nil
}

// inputs returns the model's inputs with the options' shapes applied.
func (o Options) inputs(m *Model) ([]Port, error) {
	ports := slices.Clone(m.Inputs)
	switch {
	case len(ports) == 0:
		return nil, fmt.Errorf("the server's metadata lists no inputs for model %q", m.Name)
	case o.Batch > max(m.MaxBatch, 1) && m.MaxBatch == 0:
		return nil, fmt.Errorf("a batch of %d is not possible, as model %q does not support batching", o.Batch, m.Name)
	case o.Batch > max(m.MaxBatch, 1):
		return nil, fmt.Errorf("a batch of %d is more than the max_batch_size of model %q, which is %d", o.Batch, m.Name, m.MaxBatch)
	}
	for i, port := range ports {
		if ports[i].declared = port.Shape; !port.Type.Valid() {
			return nil, fmt.Errorf("input %q has a datatype that is not in the KServe v2 protocol", port.Name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(o.Shapes)) {
		shape, port := o.Shapes[name], find(ports, name)
		if port == nil {
			if len(ports) > 1 || len(o.Shapes) > 1 {
				return nil, fmt.Errorf("--shape names %q, but the inputs of model %q are %q", name, m.Name, names(ports))
			}
			port = &ports[0]
			o.warn("--shape names %q, but the only input of model %q is %q; applying it to that.", name, m.Name, port.Name)
		}
		if m.MaxBatch == 0 && len(shape) == len(port.Shape)-1 {
			shape = slices.Concat(protocol.Shape{1}, shape) // a batch dimension of the model's own
		}
		switch {
		case port.Shape.Matches(shape):
			port.Shape = shape
		case port.free():
			return nil, fmt.Errorf("--shape %v does not fit input %q, whose shape without the batch is %v", o.Shapes[name], port.Name, port.Shape)
		default:
			o.warn("input %q has the fixed shape %v; ignoring --shape %v.", port.Name, port.Shape, o.Shapes[name])
		}
	}
	return ports, nil
}

func (p Port) errFreeShape() error {
	return fmt.Errorf("input %q has the dynamic shape %v: give its sizes with --shape %s:SIZE,SIZE", p.Name, p.Shape, p.Name)
}

// shapeFor returns the port's shape for count elements, if it has one free dimension at most.
func (p Port) shapeFor(count int) (protocol.Shape, error) {
	free := slices.Index(p.Shape, -1)
	if free < 0 {
		return p.Shape, nil
	}
	shape := slices.Clone(p.Shape)
	shape[free] = 1
	others, ok := shape.Count()
	if !ok || others == 0 {
		return nil, p.errFreeShape()
	}
	if count%others != 0 {
		return nil, fmt.Errorf("%d elements do not fit the shape %v", count, p.Shape)
	}
	shape[free] = int64(count / others)
	return shape, nil
}

func (p Port) free() bool { return slices.Contains(p.Shape, -1) }
