package httpbody

import (
	"bytes"
	"encoding/binary"
	"io"
	"slices"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// DecodeRaw fills in req from a body with no JSON: the bytes of the model's only required input, as a batch of one.
func DecodeRaw(src Source, model *pb.ModelConfig, req *protocol.Request) (err error) {
	inputs := model.Input
	if len(inputs) > 1 {
		inputs = slices.DeleteFunc(slices.Clone(inputs), (*pb.ModelInput).GetOptional)
	}
	if len(inputs) != 1 {
		return protocol.InvalidArgument.Errorf("a raw request needs a model with 1 required input, but '%s' has %d", model.Name, len(inputs))
	}
	in := inputs[0]
	t := protocol.Tensor{Name: in.Name, Type: protocol.DataType(in.DataType)}
	free := 0
	for _, d := range in.Dims {
		if d < 0 {
			free++
		}
	}
	count := 1
	if t.Type == protocol.Bytes { // the body is one element, which gets its length
		src.Rest = io.MultiReader(bytes.NewReader(binary.LittleEndian.AppendUint32(nil, uint32(src.RestSize))), src.Rest)
		src.RestSize += 4
	} else {
		count = src.RestSize / t.Type.Size()
	}
	var ok bool
	switch t.Shape, ok = fit(in.Dims, count); {
	case free > 1:
		return protocol.InvalidArgument.Errorf("the shape of the raw input '%s' cannot be deduced: %v has more than one free dimension", in.Name, protocol.Shape(in.Dims))
	case !ok:
		return protocol.InvalidArgument.Errorf("the raw input '%s' has %d %v elements, which do not fit its shape %v", in.Name, count, t.Type, protocol.Shape(in.Dims))
	case model.MaxBatchSize > 0:
		t.Shape = append(protocol.Shape{1}, t.Shape...)
	}
	t.Buffer, err = Read(src.Rest, src.RestSize, src.Pool)
	req.Inputs = append(req.Inputs, t)
	return err
}
