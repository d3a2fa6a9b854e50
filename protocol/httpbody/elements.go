package httpbody

import (
	"strconv"
	"unicode/utf8"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

// elements reads a flat or nested array into t, whose type and shape are set.
func (s *scanner) elements(t *protocol.Tensor, pool *slab.Pool) {
	count, ok := t.Shape.Count()
	switch {
	case !ok:
		s.fail(protocol.InvalidArgument.Errorf("invalid shape for '%s': %v has too many elements", t.Name, t.Shape))
	case t.Type == protocol.FP16 || t.Type == protocol.BF16:
		s.fail(errHalfInJSON(t))
	case count > (len(s.text)-s.pos)/2: // before allocating what the shape claims
		s.fail(errCount(t, count, "fewer"))
	case t.Type != protocol.Bytes:
		var err error
		t.Buffer, err = pool.Get(count * t.Type.Size())
		s.fail(err)
	}
	if s.err != nil {
		return
	}
	switch t.Type {
	case protocol.Bool:
		fill(s, t, parseBool)
	case protocol.Uint8:
		fill(s, t, parseUint[uint8])
	case protocol.Uint16:
		fill(s, t, parseUint[uint16])
	case protocol.Uint32:
		fill(s, t, parseUint[uint32])
	case protocol.Uint64:
		fill(s, t, parseUint[uint64])
	case protocol.Int8:
		fill(s, t, parseInt[int8])
	case protocol.Int16:
		fill(s, t, parseInt[int16])
	case protocol.Int32:
		fill(s, t, parseInt[int32])
	case protocol.Int64:
		fill(s, t, parseInt[int64])
	case protocol.FP32:
		fill(s, t, parseFloat32)
	case protocol.FP64:
		fill(s, t, parseFloat64)
	default:
		s.leaves(t, count, func(int) { t.Data = protocol.AppendElement(t.Data, s.bytes()) })
	}
}

// leaves calls leaf at each of the count scalars of a nested array.
func (s *scanner) leaves(t *protocol.Tensor, count int, leaf func(index int)) {
	n := 0
	var item func()
	item = func() {
		switch {
		case s.peek() == '[':
			s.array(item)
		case n == count:
			s.fail(errCount(t, count, "more"))
		default:
			leaf(n)
			n++
		}
	}
	if s.array(item); n < count {
		s.fail(errCount(t, count, strconv.Itoa(n)))
	}
}

func fill[T protocol.Number](s *scanner, t *protocol.Tensor, parse func(string) (T, bool)) {
	values := protocol.View[T](t.Data)
	s.leaves(t, len(values), func(i int) {
		word, ok := s.word(), false
		if values[i], ok = parse(word); ok {
			return
		}
		// Triton treats a value of the wrong sort as malformed JSON.
		kind := protocol.Internal
		if _, err := strconv.ParseUint(word, 10, 64); err == nil && t.Type != protocol.Bool {
			kind = protocol.InvalidArgument
		} else if _, err := strconv.ParseInt(word, 10, 64); err == nil && t.Type != protocol.Bool {
			kind = protocol.InvalidArgument
		}
		s.fail(kind.Errorf("element %d of '%s' is %.40s, which is not a valid %v", i, t.Name, word, t.Type))
	})
}

func parseBool(word string) (value, ok bool) {
	return word == "true", word == "true" || word == "false"
}

func parseUint[T uint8 | uint16 | uint32 | uint64](word string) (T, bool) {
	n, err := strconv.ParseUint(word, 10, 64)
	return T(n), err == nil && uint64(T(n)) == n
}

func parseInt[T int8 | int16 | int32 | int64](word string) (T, bool) {
	n, err := strconv.ParseInt(word, 10, 64)
	return T(n), err == nil && int64(T(n)) == n
}

func errCount(t *protocol.Tensor, count int, got string) error {
	return protocol.Internal.Errorf("'data' of '%s' does not match its shape %v: expected %d elements, got %s", t.Name, t.Shape, count, got)
}

func errHalfInJSON(t *protocol.Tensor) error {
	return protocol.InvalidArgument.Errorf("'%s' is %v, which JSON cannot carry: use binary data", t.Name, t.Type)
}

// AppendElements appends t's elements as JSON values with commas between them.
func AppendElements(b []byte, t *protocol.Tensor) ([]byte, error) {
	start := len(b)
	switch t.Type {
	case protocol.Bool:
		b = appendEach(b, t.Data, func(b []byte, v uint8) []byte { return strconv.AppendBool(b, v != 0) })
	case protocol.Uint8:
		b = appendEach(b, t.Data, appendUint[uint8])
	case protocol.Uint16:
		b = appendEach(b, t.Data, appendUint[uint16])
	case protocol.Uint32:
		b = appendEach(b, t.Data, appendUint[uint32])
	case protocol.Uint64:
		b = appendEach(b, t.Data, appendUint[uint64])
	case protocol.Int8:
		b = appendEach(b, t.Data, appendInt[int8])
	case protocol.Int16:
		b = appendEach(b, t.Data, appendInt[int16])
	case protocol.Int32:
		b = appendEach(b, t.Data, appendInt[int32])
	case protocol.Int64:
		b = appendEach(b, t.Data, appendInt[int64])
	case protocol.FP32:
		b = appendEach(b, t.Data, appendFloat32)
	case protocol.FP64:
		b = appendEach(b, t.Data, func(b []byte, v float64) []byte { return appendFloat(b, v, 64) })
	case protocol.Bytes:
		for element := range protocol.Elements(t.Data) {
			if !utf8.Valid(element) {
				return nil, protocol.InvalidArgument.Errorf("'%s' holds bytes that are not UTF-8, which JSON cannot carry: use binary data", t.Name)
			}
			b = append(AppendString(b, element), ',')
		}
	default:
		return nil, errHalfInJSON(t)
	}
	return b[:max(start, len(b)-1)], nil
}

func appendEach[T protocol.Number](b, data []byte, appendOne func([]byte, T) []byte) []byte {
	for _, v := range protocol.View[T](data) {
		b = append(appendOne(b, v), ',')
	}
	return b
}

func appendUint[T uint8 | uint16 | uint32 | uint64](b []byte, v T) []byte {
	return strconv.AppendUint(b, uint64(v), 10)
}

func appendInt[T int8 | int16 | int32 | int64](b []byte, v T) []byte {
	return strconv.AppendInt(b, int64(v), 10)
}

// AppendString appends text as a JSON string.
func AppendString[T string | []byte](b []byte, text T) []byte {
	const hex = "0123456789abcdef"
	b = append(b, '"')
	plain := 0
	for i := range len(text) {
		c := text[i]
		if c >= ' ' && c != '"' && c != '\\' {
			continue
		}
		b = append(b, text[plain:i]...)
		plain = i + 1
		if c < ' ' {
			b = append(b, '\\', 'u', '0', '0', hex[c>>4], hex[c&15])
		} else {
			b = append(b, '\\', c)
		}
	}
	return append(append(b, text[plain:]...), '"')
}
