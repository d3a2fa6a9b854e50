package workload

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
)

// json reads {"data": entries, "validation_data": entries}. An entry is a step, or a list of them: a stream.
func (r *reader) json(path string, text []byte) error {
	var file struct {
		Data       []json.RawMessage `json:"data"`
		Validation []json.RawMessage `json:"validation_data"`
	}
	err := json.Unmarshal(text, &file)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		return fmt.Errorf("%s, line %d: %w", path, 1+bytes.Count(text[:max(syntax.Offset-1, 0)], []byte("\n")), err)
	}
	switch {
	case !utf8.Valid(text):
		return fmt.Errorf("%s is not valid UTF-8", path)
	case err != nil || len(file.Data) == 0:
		return fmt.Errorf(`%s: expected {"data": [...]} with at least one entry`, path)
	}
	return eachEntry(path+", data", file.Data, file.Validation, func(where string, data, validation json.RawMessage) error {
		if data[0] != '[' {
			return r.step(&r.loose, where, data, validation)
		}
		var steps, expected []json.RawMessage
		if json.Unmarshal(data, &steps) != nil || len(steps) == 0 || validation != nil && json.Unmarshal(validation, &expected) != nil {
			return fmt.Errorf("%s: a stream, and its validation_data, must be a list of at least one step", where)
		}
		r.streams = append(r.streams, nil)
		return eachEntry(where, steps, expected, func(where string, data, validation json.RawMessage) error {
			return r.step(&r.streams[len(r.streams)-1], where, data, validation)
		})
	})
}

func eachEntry(where string, data, validation []json.RawMessage, visit func(where string, data, validation json.RawMessage) error) error {
	if len(validation) == 0 {
		validation = make([]json.RawMessage, len(data))
	}
	if len(validation) != len(data) {
		return fmt.Errorf("%s has %d entries, but its validation_data has %d", where, len(data), len(validation))
	}
	for i := range data {
		if err := visit(fmt.Sprintf("%s[%d]", where, i), data[i], validation[i]); err != nil {
			return err
		}
	}
	return nil
}

func (r *reader) step(stream *[]Step, where string, data, validation json.RawMessage) (err error) {
	step := Step{origin: where}
	step.Request.Inputs, err = jsonTensors(data, r.inputs, func(name string) error {
		if !r.ignored[name] {
			r.ignored[name] = true
			r.warn("%s: ignoring %q, as the model's inputs are %q.", where, name, names(r.inputs))
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("%s: %w", where, err)
	}
	if validation != nil {
		step.Expected, err = jsonTensors(validation, flat(r.outputs), func(name string) error {
			return fmt.Errorf("%q is not among the model's outputs, %q", name, names(r.outputs))
		})
		if err != nil {
			return fmt.Errorf("%s, in its validation_data: %w", where, err)
		}
	}
	*stream = append(*stream, step)
	return nil
}

func jsonTensors(entry json.RawMessage, ports []Port, unknown func(name string) error) (tensors []protocol.Tensor, err error) {
	var values map[string]json.RawMessage
	if json.Unmarshal(entry, &values) != nil {
		return nil, errors.New(`expected an object such as {"NAME": [1, 2]}`)
	}
	for _, port := range ports {
		value, ok := values[port.Name]
		if !ok || string(value) == "null" {
			if port.Optional {
				continue
			}
			return nil, fmt.Errorf("input %q is missing", port.Name)
		}
		t, err := jsonTensor(port, value)
		if err != nil {
			return nil, fmt.Errorf("%q: %w", port.Name, err)
		}
		tensors = append(tensors, t)
	}
	for _, name := range slices.Sorted(maps.Keys(values)) {
		if find(ports, name) == nil {
			err = errors.Join(err, unknown(name))
		}
	}
	return tensors, err
}

// jsonTensor reads a list of elements, {"b64": text}, or {"content": either, "shape": sizes}.
func jsonTensor(port Port, value json.RawMessage) (t protocol.Tensor, err error) {
	if value[0] != '{' {
		return listTensor(port, value)
	}
	var object struct {
		B64     *string
		Content json.RawMessage
		Shape   []float64 // some writers put 2.0
	}
	err = json.Unmarshal(value, &object)
	if content := object.Content; err == nil && bytes.HasPrefix(content, []byte("{")) {
		object.Content = nil
		err = json.Unmarshal(content, &object)
	}
	if err != nil || (object.B64 == nil) == (object.Content == nil) {
		return t, errors.New(`expected a list, {"b64": "..."}, or {"content": ..., "shape": [whole numbers]}`)
	}
	if object.Shape != nil {
		port.Shape = protocol.Shape{}
		for _, size := range object.Shape {
			if port.Shape = append(port.Shape, int64(size)); size < 0 || size > MaxRequest || size != math.Trunc(size) {
				return t, fmt.Errorf("the shape has %v, which is not a size", size)
			}
		}
		if port.declared != nil && !port.declared.Matches(port.Shape) {
			return t, fmt.Errorf("the shape %v does not fit the model's, which without the batch is %v", port.Shape, port.declared)
		}
	}
	if object.Content != nil {
		return listTensor(port, object.Content)
	}
	data, err := base64.StdEncoding.DecodeString(*object.B64)
	if err != nil {
		return t, err
	}
	return rawTensor(port, data)
}

func listTensor(port Port, list json.RawMessage) (t protocol.Tensor, err error) {
	if list[0] != '[' {
		list = slices.Concat([]byte("["), list, []byte("]"))
	}
	if port.Document {
		var text bytes.Buffer
		var documents []json.RawMessage
		if json.Unmarshal(list, &documents) != nil || len(documents) != 1 {
			return t, errors.New("expected a list of one request body")
		}
		if err := json.Compact(&text, documents[0]); err != nil {
			return t, err
		}
		return rawTensor(port, protocol.AppendElement(nil, text.Bytes()))
	}
	if port.free() {
		if port.Shape, err = port.shapeFor(countLeaves(list)); err != nil {
			return t, err
		}
	}
	// The protocol's own reader knows each datatype's range, and keeps 64-bit integers exact.
	body := fmt.Appendf(nil, `{"inputs":[{"name":%s,"datatype":"%v","shape":%v,"data":%s}]}`, httpbody.AppendString(nil, port.Name), port.Type, port.Shape, list)
	var req protocol.Request
	if err := httpbody.DecodeRequest(httpbody.Source{JSON: body}, &req); errors.Is(err, protocol.Internal) {
		return t, fmt.Errorf("an element is not of the type %v: only strings take quotes, and only lists nest", port.Type)
	} else if err != nil {
		return t, err
	}
	return req.Inputs[0], nil
}

func countLeaves(list json.RawMessage) (count int) {
	decoder := json.NewDecoder(bytes.NewReader(list))
	decoder.UseNumber()
	for token, err := decoder.Token(); err == nil; token, err = decoder.Token() {
		if _, bracket := token.(json.Delim); !bracket {
			count++
		}
	}
	return count
}
