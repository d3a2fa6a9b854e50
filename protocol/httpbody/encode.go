package httpbody

import (
	"bytes"
	"iter"
	"maps"
	"strconv"

	"github.com/neso/neso/protocol"
)

const openInputs, openOutputs = `"inputs":[`, `"outputs":[`

// A Body is an encoded request or response.
type Body struct {
	JSON []byte
	// Blobs follow the JSON, in order. They share the tensors' memory.
	Blobs [][]byte
}

// BlobSize returns the number of bytes after the JSON.
func (b Body) BlobSize() (size int) {
	for _, blob := range b.Blobs {
		size += len(blob)
	}
	return size
}

// EncodeResponse encodes each output as req asked, appending the JSON to buf.
func EncodeResponse(buf []byte, req *protocol.Request, resp *protocol.Response) (Body, error) {
	body := Body{JSON: append(buf, '{')}
	body.text(`"id":`, resp.ID)
	body.text(`"model_name":`, resp.Model)
	body.text(`"model_version":`, resp.Version)
	if len(resp.Params) > 0 {
		body.params(maps.All(resp.Params))
	}
	err := body.tensors(openOutputs, resp.Outputs, func(name string) bool {
		if out := req.Output(name); out != nil && out.Encoding != protocol.DefaultEncoding {
			return out.Encoding == protocol.BinaryEncoding
		}
		return req.BinaryOutputs
	})
	body.close('}')
	body.JSON = body.JSON[:len(body.JSON)-1]
	return body, err
}

// EncodeRequest encodes req with its inputs as raw bytes or as JSON, appending the JSON to buf.
func EncodeRequest(buf []byte, req *protocol.Request, binaryInputs bool) (Body, error) {
	body := Body{JSON: append(buf, '{')}
	body.text(`"id":`, req.ID)
	body.params(with(req.WireParams(), req.BinaryOutputs, "binary_data_output", true))
	err := body.tensors(openInputs, req.Inputs, func(string) bool { return binaryInputs })
	if len(req.Outputs) > 0 {
		body.JSON = append(body.JSON, openOutputs...)
		for _, out := range req.Outputs {
			// Triton applies the request's flag only to outputs that are not listed.
			binary := out.Encoding == protocol.BinaryEncoding || (out.Encoding == protocol.DefaultEncoding && req.BinaryOutputs)
			body.JSON = append(body.JSON, '{')
			body.text(`"name":`, out.Name)
			body.params(with(out.WireParams(), out.Region == nil && (binary || req.BinaryOutputs), "binary_data", binary))
			body.close('}')
		}
		body.close(']')
	}
	body.close('}')
	body.JSON = body.JSON[:len(body.JSON)-1]
	return body, err
}

// with adds one parameter to params, if add is set.
func with(params iter.Seq2[string, any], add bool, key string, value any) iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		if !add || yield(key, value) {
			params(yield)
		}
	}
}

// The methods below end each value with a comma, and close takes back the last one.

func (b *Body) close(bracket byte) {
	b.JSON = append(bytes.TrimSuffix(b.JSON, []byte(",")), bracket, ',')
}

func (b *Body) text(key, value string) {
	if value != "" {
		b.JSON = append(AppendString(append(b.JSON, key...), value), ',')
	}
}

func (b *Body) params(params iter.Seq2[string, any]) {
	start := len(b.JSON)
	b.JSON = append(AppendParams(append(b.JSON, `"parameters":`...), params), ',')
	if len(b.JSON)-start == len(`"parameters":{},`) {
		b.JSON = b.JSON[:start]
	}
}

func (b *Body) tensors(opening string, tensors []protocol.Tensor, binary func(name string) bool) (err error) {
	b.JSON = append(b.JSON, opening...)
	for i := range tensors {
		t := &tensors[i]
		b.JSON = append(b.JSON, '{')
		b.text(`"name":`, t.Name)
		b.text(`"datatype":`, t.Type.String())
		b.JSON = append(t.Shape.Append(append(b.JSON, `"shape":`...)), ',')
		switch {
		case t.Region != nil && opening == openInputs:
			b.params(t.Region.WireParams())
		case t.Region != nil: // the caller knows where it asked for it
		case binary(t.Name):
			b.JSON = append(strconv.AppendInt(append(b.JSON, `"parameters":{"binary_data_size":`...), int64(len(t.Data)), 10), '}')
			b.Blobs = append(b.Blobs, t.Data)
		default:
			if b.JSON, err = AppendElements(append(b.JSON, `"data":[`...), t); err != nil {
				return err
			}
			b.JSON = append(b.JSON, ']')
		}
		b.close('}')
	}
	b.close(']')
	return nil
}

// AppendScalar appends a value of protocol.Params as JSON; any other type becomes null.
func AppendScalar(b []byte, value any) []byte {
	switch v := value.(type) {
	case bool:
		return strconv.AppendBool(b, v)
	case int64:
		return appendInt(b, v)
	case uint64:
		return appendUint(b, v)
	case float64:
		return appendFloat(b, v, 64)
	case string:
		return AppendString(b, v)
	}
	return append(b, "null"...)
}

// AppendParams appends params as a JSON object that keeps each value's type.
func AppendParams(b []byte, params iter.Seq2[string, any]) []byte {
	b = append(b, '{')
	for key, value := range params {
		b = append(AppendScalar(append(AppendString(b, key), ':'), value), ',')
	}
	return append(bytes.TrimSuffix(b, []byte(",")), '}')
}

// DecodeParams passes each member of a JSON object of scalars to set.
func DecodeParams(text []byte, set func(key string, value any) error) error {
	s := scanner{text: text}
	s.params(set)
	return s.end()
}
