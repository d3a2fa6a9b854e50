package config

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"google.golang.org/protobuf/reflect/protoreflect"
)

// An outline walks a config's text for what prototext does not tell: the line of
// each field, and every unknown name rather than the first. It repairs those names,
// so that parsing can go on, and leaves all other mistakes to prototext.
type outline struct {
	token, rest string // the current token is "" at the end
	line        int
	passed      strings.Builder // the text before the token, repaired
	lines       map[string]int
	problems    []error
}

var nextToken = regexp.MustCompile(`^((?:\s|#.*)*)("(?:[^"\\\n]|\\.)*"?|'(?:[^'\\\n]|\\.)*'?|[\w.+-]+|\S|$)`)

func newOutline(text string) *outline {
	o := &outline{rest: text, line: 1, lines: map[string]int{}}
	o.advance()
	return o
}

func (o *outline) repaired() []byte { return []byte(o.passed.String() + o.token + o.rest) }

func (o *outline) advance() {
	match := nextToken.FindStringSubmatch(o.rest)
	o.passed.WriteString(o.token + match[1])
	o.line += strings.Count(match[1], "\n")
	o.token, o.rest = match[2], o.rest[len(match[0]):]
}

// at reports whether the token is one of the characters.
func (o *outline) at(characters string) bool {
	return len(o.token) == 1 && strings.Contains(characters, o.token)
}

func (o *outline) accept(characters string) bool {
	found := o.at(characters)
	if found {
		o.advance()
	}
	return found
}

func (o *outline) atName() bool {
	return o.token != "" && o.token[0] < unicode.MaxASCII && unicode.IsLetter(rune(o.token[0]))
}

func (o *outline) atString() bool { return len(o.token) > 1 && strings.ContainsAny(o.token[:1], `"'`) }

// unknown reports the token, and returns the choice that it misspells, or "".
func (o *outline) unknown(what string, choices []string) string {
	word := strings.Trim(o.token, `"'`)
	o.problems = append(o.problems, &Problem{Line: o.line, Text: fmt.Sprintf("unknown %s %s; %s", what, o.token, Suggest(word, choices))})
	return closest(word, choices)
}

// maxUnknown bounds the work of suggesting names, in a file that is no config at all.
const maxUnknown = 100

// message walks fields until something else comes.
func (o *outline) message(m protoreflect.MessageDescriptor, prefix string) {
	counts := map[string]int{}
	for o.atName() && len(o.problems) < maxUnknown {
		if m.Fields().ByTextName(o.token) == nil {
			if o.token = o.unknown("field", names(m.Fields())); o.token == "" {
				o.dropField()
				continue
			}
		}
		f, path := m.Fields().ByTextName(o.token), prefix+o.token
		if o.lines[path] == 0 {
			o.lines[path] = o.line
		}
		o.advance()
		o.accept(":")
		list := o.accept("[")
		for more := !o.at("]"); more; more = list && o.accept(",") {
			item := path
			if f.Cardinality() == protoreflect.Repeated {
				item = fmt.Sprintf("%s[%d]", path, counts[path])
				counts[path]++
				o.lines[item] = o.line
			}
			o.value(f, item)
		}
		if list && !o.accept("]") {
			return
		}
		o.accept(",;")
	}
}

func (o *outline) value(f protoreflect.FieldDescriptor, path string) {
	switch {
	case f.Message() != nil:
		if o.accept("{<") {
			o.message(f.Message(), path+".")
			o.accept("}>")
		}
	case f.Enum() != nil && (o.atName() || o.atString()):
		if values := f.Enum().Values(); values.ByName(protoreflect.Name(o.token)) == nil {
			o.token = cmp.Or(o.unknown(f.TextName(), names(values)), "0")
		}
		o.advance()
	case o.atString():
		for o.atString() { // adjacent strings are one
			o.advance()
		}
	default:
		o.accept("-")
		o.advance()
	}
}

// dropField removes the value of a field whose name is already gone, keeping its line breaks.
func (o *outline) dropField() {
	drop := func() {
		o.token = ""
		o.advance()
	}
	if drop(); o.at(":") {
		drop()
	}
	for depth, first := 0, true; o.token != "" && (first || depth > 0); first = false {
		if o.at("{<[") {
			depth++
		} else if o.at("}>]") {
			depth--
		}
		if depth >= 0 {
			drop()
		}
	}
	if o.at(",;") {
		drop()
	}
}

func names[T protoreflect.Descriptor](list interface {
	Len() int
	Get(int) T
}) []string {
	all := make([]string, list.Len())
	for i := range all {
		all[i] = string(list.Get(i).Name())
	}
	return all
}
