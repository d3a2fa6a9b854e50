package httpbody

import (
	"slices"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/protocol/slab"
)

// An Input is one of a model's inputs, as its metadata describes it.
type Input = pb.ModelMetadataResponse_TensorMetadata

// DecodeGenerate fills in req from the flat object that the generate routes take: a key that names one of
// the model's inputs is that tensor, and any other is a parameter. The caller releases req even after an error.
func DecodeGenerate(text []byte, inputs []*Input, pool *slab.Pool, req *protocol.Request) error {
	s := scanner{text: trimBOM(text)}
	if len(s.text) == 0 {
		return nil
	}
	var member func(key []byte)
	member = func(key []byte) {
		i := slices.IndexFunc(inputs, func(in *Input) bool { return in.Name == string(key) })
		switch {
		case i >= 0 && protocol.Find(req.Inputs, inputs[i].Name) != nil:
			s.fail(protocol.InvalidArgument.Errorf("input '%s' already exists in request", key))
		case i >= 0:
			req.Inputs = append(req.Inputs, s.bare(inputs[i], pool))
		case string(key) == "parameters" && s.depth == 1:
			s.object(member)
		default:
			s.param(key, req.SetParam)
			if id, ok := req.Params["id"].(string); ok && s.depth == 1 && string(key) == "id" {
				req.ID = id
			}
		}
	}
	s.object(member)
	return s.end()
}

// bare reads a scalar or an array as the tensor for an input.
func (s *scanner) bare(in *Input, pool *slab.Pool) protocol.Tensor {
	t := protocol.Tensor{Name: in.Name, Type: protocol.ParseDataType(in.Datatype)}
	start, count := s.pos, 0
	var item func()
	item = func() {
		if s.peek() == '[' {
			s.array(item)
		} else {
			s.skip()
			count++
		}
	}
	if item(); s.err != nil {
		return t
	}
	var ok bool
	if t.Shape, ok = fit(in.Shape, count); !ok {
		s.fail(protocol.InvalidArgument.Errorf("the %d elements of input '%s' do not fit its shape %v", count, in.Name, protocol.Shape(in.Shape)))
		return t
	}
	data := scanner{text: slices.Concat([]byte("["), s.text[start:s.pos], []byte("]"))}
	data.elements(&t, pool)
	s.fail(data.err)
	return t
}

// fit returns the shape in which count elements fill dims. The innermost free dimension takes what the fixed ones leave.
func fit(dims protocol.Shape, count int) (protocol.Shape, bool) {
	shape, free := slices.Clone(dims), -1
	for i, d := range shape {
		if d < 0 {
			shape[i], free = 1, i
		}
	}
	fixed, ok := shape.Count()
	if free < 0 || fixed == 0 {
		return shape, ok && fixed == count
	}
	shape[free] = int64(count / fixed)
	return shape, count%fixed == 0
}

// AppendGenerate appends resp as the flat object that the generate routes return. A tensor of one element is a scalar.
func AppendGenerate(buf []byte, resp *protocol.Response) (_ []byte, err error) {
	body := Body{JSON: append(buf, '{')}
	body.text(`"id":`, resp.ID)
	body.text(`"model_name":`, resp.Model)
	body.text(`"model_version":`, resp.Version)
	for key, value := range resp.Params {
		if protocol.Find(resp.Outputs, key) == nil {
			body.JSON = append(AppendScalar(append(AppendString(body.JSON, key), ':'), value), ',')
		}
	}
	for i := range resp.Outputs {
		t := &resp.Outputs[i]
		opening, closing := ":[", "],"
		if count, _ := t.Shape.Count(); count == 1 {
			opening, closing = ":", ","
		}
		if body.JSON, err = AppendElements(append(AppendString(body.JSON, t.Name), opening...), t); err != nil {
			return nil, err
		}
		body.JSON = append(body.JSON, closing...)
	}
	body.close('}')
	return body.JSON[:len(body.JSON)-1], nil
}
