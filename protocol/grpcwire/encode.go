package grpcwire

import (
	"encoding/binary"
	"iter"
	"maps"
	"math"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/neso/neso/protocol"
)

// Field numbers from grpc_service.proto. Requests and responses share most of them.
const (
	fieldModel, fieldVersion, fieldID, fieldParams, fieldTensors = 1, 2, 3, 4, 5
	fieldRequested, fieldRawInputs, fieldRawOutputs              = 6, 7, 6

	fieldName, fieldDataType, fieldShape, fieldTensorParams, fieldContents = 1, 2, 3, 4, 5
	fieldRequestedParams                                                   = 2

	fieldKey, fieldValue                                       = 1, 2
	fieldBool, fieldInt64, fieldString, fieldDouble, fieldUint = 1, 2, 3, 4, 5

	fieldErrorMessage, fieldInferResponse = 1, 2
)

func appendRequest(b []byte, req *protocol.Request) []byte {
	b = appendIdentity(b, req.Model, req.Version, req.ID)
	b = appendParams(b, fieldParams, req.WireParams())
	b = appendTensors(b, req.Inputs, true)
	for i := range req.Outputs {
		out := &req.Outputs[i]
		b = appendMessage(b, fieldRequested, func(b []byte) []byte {
			return appendParams(appendString(b, fieldName, out.Name), fieldRequestedParams, out.WireParams())
		})
	}
	return b
}

func appendResponse(b []byte, resp *protocol.Response) []byte {
	b = appendIdentity(b, resp.Model, resp.Version, resp.ID)
	if len(resp.Params) > 0 {
		b = appendParams(b, fieldParams, maps.All(resp.Params))
	}
	return appendTensors(b, resp.Outputs, false)
}

func appendIdentity(b []byte, model, version, id string) []byte {
	return appendString(appendString(appendString(b, fieldModel, model), fieldVersion, version), fieldID, id)
}

func appendTensors(b []byte, tensors []protocol.Tensor, withRegions bool) []byte {
	for i := range tensors {
		t := &tensors[i]
		b = appendMessage(b, fieldTensors, func(b []byte) []byte {
			b = appendString(appendString(b, fieldName, t.Name), fieldDataType, t.Type.String())
			b = appendMessage(b, fieldShape, func(b []byte) []byte {
				for _, dim := range t.Shape {
					b = protowire.AppendVarint(b, uint64(dim))
				}
				return b
			})
			if t.Region != nil && withRegions {
				b = appendParams(b, fieldTensorParams, t.Region.WireParams())
			}
			return b
		})
	}
	return b
}

func appendParams(b []byte, field protowire.Number, params iter.Seq2[string, any]) []byte {
	for key, value := range params {
		b = appendMessage(b, field, func(b []byte) []byte {
			return appendMessage(appendString(b, fieldKey, key), fieldValue, func(b []byte) []byte { return appendScalar(b, value) })
		})
	}
	return b
}

func appendScalar(b []byte, value any) []byte {
	varint := func(field protowire.Number, n uint64) []byte {
		return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), n)
	}
	switch v := value.(type) {
	case bool:
		return varint(fieldBool, protowire.EncodeBool(v))
	case int64:
		return varint(fieldInt64, uint64(v))
	case uint64:
		return varint(fieldUint, v)
	case float64:
		return protowire.AppendFixed64(protowire.AppendTag(b, fieldDouble, protowire.Fixed64Type), math.Float64bits(v))
	case string:
		v = validUTF8(v)
		return append(appendLength(b, fieldString, len(v)), v...)
	}
	return b
}

// appendMessage appends a length-delimited field whose contents write appends.
func appendMessage(b []byte, field protowire.Number, write func([]byte) []byte) []byte {
	b = protowire.AppendTag(b, field, protowire.BytesType)
	start := len(b)
	b = write(b)
	var length [binary.MaxVarintLen64]byte
	return slices.Insert(b, start, protowire.AppendVarint(length[:0], uint64(len(b)-start))...)
}

func appendLength(b []byte, field protowire.Number, n int) []byte {
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.BytesType), uint64(n))
}

func appendString(b []byte, field protowire.Number, s string) []byte {
	if s == "" {
		return b
	}
	s = validUTF8(s)
	return append(appendLength(b, field, len(s)), s...)
}

// validUTF8 keeps a stray byte from making the receiver reject the whole message.
func validUTF8(s string) string { return strings.ToValidUTF8(s, "\uFFFD") }
