package httpbody

import (
	"bytes"
	"encoding/json"
	"strconv"
	"unicode/utf8"
	"unsafe"

	"github.com/neso/neso/protocol"
)

// MaxDepth is how deeply JSON may nest.
const MaxDepth = 100

// A scanner reads Triton's dialect of JSON, which has bare NaN and Infinity
// and exact 64-bit integers; JSON libraries refuse the former. After the first
// error every read returns a zero value, so callers check err once.
type scanner struct {
	text  []byte
	pos   int
	depth int
	err   error
}

func (s *scanner) fail(err error) {
	if s.err == nil && err != nil {
		s.err = err
		s.pos = len(s.text)
	}
}

// expected fails with the status that Triton gives to malformed JSON.
func (s *scanner) expected(what string) {
	if s.err != nil {
		return
	}
	found := "the end"
	if rest := s.text[s.pos:]; len(rest) > 0 {
		found = strconv.Quote(string(rest[:min(len(rest), 20)]))
	}
	s.fail(protocol.Internal.Errorf("failed to parse the JSON body: expected %s at byte %d, found %s", what, s.pos, found))
}

// peek skips white space and returns the next byte, or 0 at the end.
func (s *scanner) peek() byte {
	for ; s.pos < len(s.text); s.pos++ {
		if c := s.text[s.pos]; c > ' ' || (c != ' ' && c != '\n' && c != '\t' && c != '\r') {
			return c
		}
	}
	return 0
}

func (s *scanner) accept(c byte) bool {
	if s.peek() != c {
		return false
	}
	s.pos++
	return true
}

func (s *scanner) end() error {
	if s.peek(); s.pos < len(s.text) {
		s.expected("the end")
	}
	return s.err
}

// list calls item at each element between the brackets. Null counts as empty.
func (s *scanner) list(opening, closing byte, item func()) {
	if s.null() {
		return
	}
	if !s.accept(opening) {
		s.expected("'" + string(opening) + "'")
		return
	}
	if s.depth++; s.depth > MaxDepth {
		s.fail(protocol.InvalidArgument.Errorf("JSON nesting depth exceeds maximum allowed limit (%d)", MaxDepth))
	}
	for first := true; s.err == nil && !s.accept(closing); first = false {
		if !first && !s.accept(',') {
			s.expected("',' or '" + string(closing) + "'")
			break
		}
		item()
	}
	s.depth--
}

func (s *scanner) array(item func()) { s.list('[', ']', item) }

// object calls member at each value. The key is valid only during the call.
func (s *scanner) object(member func(key []byte)) {
	s.list('{', '}', func() {
		key := s.utf8()
		if !s.accept(':') {
			s.expected("':'")
			return
		}
		member(key)
	})
}

func (s *scanner) null() bool {
	if s.peek() != 'n' || !bytes.HasPrefix(s.text[s.pos:], []byte("null")) {
		return false
	}
	s.pos += len("null")
	return true
}

// bytes reads a string; the result may share the scanner's text.
func (s *scanner) bytes() []byte {
	if s.peek() != '"' {
		s.expected("a string")
		return nil
	}
	start, escaped := s.pos, false
	for i := start + 1; i < len(s.text); i++ {
		switch s.text[i] {
		case '\\':
			escaped = true
			i++
		case '"':
			if !escaped {
				s.pos = i + 1
				return s.text[start+1 : i]
			}
			var unquoted string
			if quoted := s.text[start : i+1]; !utf8.Valid(quoted) || json.Unmarshal(quoted, &unquoted) != nil { // which would replace stray bytes
				s.expected("a string in UTF-8 with valid escapes")
				return nil
			}
			s.pos = i + 1
			return []byte(unquoted)
		}
	}
	s.expected("a string that ends")
	return nil
}

func (s *scanner) string() string {
	if s.null() {
		return ""
	}
	return string(s.utf8())
}

// utf8 is bytes for a string that is not a tensor's element, and so must be text.
func (s *scanner) utf8() []byte {
	start := s.pos
	text := s.bytes()
	if !utf8.Valid(text) {
		s.pos = start
		s.expected("a string in UTF-8")
		return nil
	}
	return text
}

var inWord = func() (table [256]bool) {
	for _, c := range "0123456789+-.eE" + "truefalsenull" + "NaNInfinity" {
		table[c] = true
	}
	return table
}()

// word reads a number or a bare word; the result shares the scanner's text.
func (s *scanner) word() string {
	s.peek()
	rest, n := s.text[s.pos:], 0
	for n < len(rest) && inWord[rest[n]] {
		n++
	}
	if n == 0 {
		s.expected("a value")
		return ""
	}
	s.pos += n
	return unsafe.String(&rest[0], n)
}

// scalar reads a value of one of the types that protocol.Params holds.
func (s *scanner) scalar() any {
	if s.peek() == '"' {
		return s.string()
	}
	start := s.pos
	word := s.word()
	if word == "true" || word == "false" {
		return word == "true"
	}
	if n, err := strconv.ParseInt(word, 10, 64); err == nil {
		return n
	}
	if n, err := strconv.ParseUint(word, 10, 64); err == nil {
		return n
	}
	if f, err := strconv.ParseFloat(word, 64); err == nil {
		return f
	}
	if s.err == nil {
		s.pos = start
		s.expected("a string, number or boolean")
	}
	return nil
}

// params passes each member of a "parameters" object to set.
func (s *scanner) params(set func(key string, value any) error) {
	s.object(func(key []byte) { s.param(key, set) })
}

func (s *scanner) param(key []byte, set func(key string, value any) error) {
	if c := s.peek(); c == '{' || c == '[' || c == 'n' {
		s.fail(protocol.InvalidArgument.Errorf("parameter '%s' must be a string, number or boolean", key))
	} else if value := s.scalar(); s.err == nil {
		s.fail(set(string(key), value))
	}
}

func (s *scanner) skip() {
	switch s.peek() {
	case '{':
		s.object(func([]byte) { s.skip() })
	case '[':
		s.array(s.skip)
	case '"':
		s.bytes()
	default:
		s.word()
	}
}
