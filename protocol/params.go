package protocol

import (
	"iter"
	"math"
	"strings"
	"time"
)

// Params holds scalars by name: each a bool, int64, uint64, float64 or string.
type Params map[string]any

// FinalResponseParam is the response parameter that carries Response.Final on a stream.
const FinalResponseParam = "triton_final_response"

// SetParam stores a parameter from the wire, in its field if it is a reserved one.
func (r *Request) SetParam(key string, value any) (err error) {
	switch key {
	case "sequence_id":
		if r.Sequence.ID = value; !is[string](value) {
			r.Sequence.ID, err = unsigned(key, value, math.MaxUint64)
		}
		if r.Sequence.ID == "" || r.Sequence.ID == uint64(0) {
			r.Sequence.ID = nil
		}
	case "sequence_start":
		r.Sequence.Start, err = typed[bool](key, value)
	case "sequence_end":
		r.Sequence.End, err = typed[bool](key, value)
	case "priority":
		r.Priority, err = unsigned(key, value, math.MaxUint64)
	case "timeout":
		var micros uint64
		micros, err = unsigned(key, value, math.MaxUint64)
		r.Timeout = Microseconds(micros)
	case "binary_data_output":
		r.BinaryOutputs, err = typed[bool](key, value)
	case "triton_enable_empty_final_response":
		r.EmptyFinal, err = typed[bool](key, value)
	default:
		if strings.HasPrefix(key, "triton_") {
			return InvalidArgument.Errorf("parameter '%s': keys that start with 'triton_' are reserved", key)
		}
		err = r.Params.set(key, value)
	}
	return err
}

// SetHeader stores a forwarded header as a parameter, unless its name is reserved.
func (r *Request) SetHeader(name, value string) error {
	var probe Request
	if probe.SetParam(name, value) != nil || probe.Params == nil {
		return InvalidArgument.Errorf("header '%s' has the name of a reserved parameter, and cannot be forwarded", name)
	}
	return r.Params.set(name, strings.ToValidUTF8(value, "\uFFFD"))
}

// SetParam stores a parameter from the wire.
func (r *Response) SetParam(key string, value any) error {
	if key == FinalResponseParam {
		r.Final = value == true
	}
	return r.Params.set(key, value)
}

func (p *Params) set(key string, value any) error {
	switch {
	case *p == nil:
		*p = Params{}
	case len(*p) == MaxParams:
		return errTooManyParams
	}
	(*p)[key] = value
	return nil
}

// WireParams yields every parameter as it goes on the wire: the inverse of SetParam.
func (r *Request) WireParams() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		id := r.Sequence.ID
		if n, ok := id.(uint64); ok {
			id = signedIfFits(n)
		}
		more := (id == nil || yield("sequence_id", id)) &&
			(!r.Sequence.Start || yield("sequence_start", true)) &&
			(!r.Sequence.End || yield("sequence_end", true)) &&
			(r.Priority == 0 || yield("priority", signedIfFits(r.Priority))) &&
			(r.Timeout == 0 || yield("timeout", r.Timeout.Microseconds())) &&
			(!r.EmptyFinal || yield("triton_enable_empty_final_response", true))
		for key, value := range r.Params {
			more = more && yield(key, value)
		}
	}
}

// SetParam stores one of a requested output's parameters. It ignores those it does not know.
func (o *Output) SetParam(key string, value any) error {
	switch key {
	case "binary_data":
		binary, err := typed[bool](key, value)
		if o.Encoding = JSONEncoding; binary {
			o.Encoding = BinaryEncoding
		}
		return err
	case "classification":
		classes, err := unsigned(key, value, math.MaxInt)
		o.Classes = int(classes)
		return err
	}
	return SetRegionParam(&o.Region, key, value)
}

// WireParams yields the output's parameters, apart from its HTTP encoding.
func (o *Output) WireParams() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		if o.Classes == 0 || yield("classification", int64(o.Classes)) {
			o.Region.WireParams()(yield)
		}
	}
}

// SetRegionParam stores a shared-memory parameter in *region, which it
// creates if need be. It ignores other parameters.
func SetRegionParam(region **Region, key string, value any) (err error) {
	field, ok := strings.CutPrefix(key, "shared_memory_")
	if !ok {
		return nil
	}
	if *region == nil {
		*region = &Region{}
	}
	var n uint64
	switch r := *region; field {
	case "region":
		r.Name, err = typed[string](key, value)
	case "offset":
		n, err = unsigned(key, value, math.MaxInt64)
		r.Offset = int64(n)
	case "byte_size":
		n, err = unsigned(key, value, math.MaxInt64)
		r.Size = int64(n)
	}
	return err
}

// WireParams yields the region's parameters; a nil region has none.
func (r *Region) WireParams() iter.Seq2[string, any] {
	return func(yield func(string, any) bool) {
		_ = r != nil && yield("shared_memory_region", r.Name) && yield("shared_memory_byte_size", r.Size) &&
			(r.Offset == 0 || yield("shared_memory_offset", r.Offset))
	}
}

// Microseconds converts a count from the wire or a config, capped at the longest Duration.
func Microseconds(n uint64) time.Duration {
	return time.Duration(min(n, math.MaxInt64/1000)) * time.Microsecond
}

func is[T any](value any) bool {
	_, ok := value.(T)
	return ok
}

func typed[T any](key string, value any) (T, error) {
	v, ok := value.(T)
	if !ok {
		return v, InvalidArgument.Errorf("parameter '%s' must be a %T, got %#v", key, v, value)
	}
	return v, nil
}

func unsigned(key string, value any, limit uint64) (uint64, error) {
	n, ok := value.(uint64)
	if signed, isSigned := value.(int64); isSigned {
		n, ok = uint64(signed), signed >= 0
	}
	if !ok || n > limit {
		return 0, InvalidArgument.Errorf("parameter '%s' must be a whole number from 0 to %d, got %#v", key, limit, value)
	}
	return n, nil
}

// signedIfFits prefers int64, the only integer that older servers accept.
func signedIfFits(n uint64) any {
	if n <= math.MaxInt64 {
		return int64(n)
	}
	return n
}
