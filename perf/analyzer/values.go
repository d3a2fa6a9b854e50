package analyzer

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/neso/neso/perf/workload"
)

// number adds a flag that takes a decimal number from low to high.
func number[T int | float64](f *pflag.FlagSet, into *T, name, letter string, initial, low, high T, usage string) {
	if *into = initial; initial != 0 {
		usage += fmt.Sprintf(" (default %v)", initial)
	}
	f.FuncP(name, letter, usage, func(text string) error {
		v, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
		if err != nil || !(v >= float64(low) && v <= float64(high)) {
			return fmt.Errorf("expected a number from %v to %v", low, high)
		}
		if *into = T(v); float64(*into) != v {
			return errors.New("expected a whole number")
		}
		return nil
	})
	flag := f.Lookup(name)
	flag.Value = named{flag.Value, "number"}
}

// choose adds a flag that takes one of some words, in any case. The first is the default.
func choose(f *pflag.FlagSet, name, letter, usage string, set func(string), words ...string) {
	set(words[0])
	f.FuncP(name, letter, fmt.Sprintf("%s (default %s)", usage, words[0]), func(text string) error {
		if text = strings.ToLower(text); !slices.Contains(words, text) {
			return fmt.Errorf("not supported; the choices are %s", strings.Join(words, ", "))
		}
		set(text)
		return nil
	})
	flag := f.Lookup(name)
	flag.Value = named{flag.Value, strings.Join(words, "|")}
}

// named changes what the usage calls a flag's value.
type named struct {
	pflag.Value
	name string
}

func (n named) Type() string { return n.name }

// ignored is the value of a flag whose presence is all that matters.
type ignored struct{}

func (ignored) String() string   { return "" }
func (ignored) Set(string) error { return nil }
func (ignored) Type() string     { return "" }

// parse reads start[:end[:step]]. Without an end, there is only the start.
func (s *span) parse(text string, whole bool) error {
	fields := strings.Split(text, ":")
	values := []float64{1, 1, 1}
	if len(fields) > len(values) {
		return errors.New("expected start:end:step")
	}
	for i, field := range fields {
		if field = strings.TrimSpace(field); field == "" && i > 0 && i == len(fields)-1 {
			break
		}
		v, err := strconv.ParseFloat(field, 64)
		switch {
		case err != nil || !(v >= 0 && v <= 1e9):
			return fmt.Errorf("%q is not a number from 0 to a billion; expected start:end:step", field)
		case whole && v != math.Trunc(v):
			return fmt.Errorf("%q is not a whole number", field)
		case v < 1e-6 && i != 1:
			return errors.New("the start and the step must be above 0")
		}
		values[i] = v
	}
	if *s = (span{values[0], values[1], values[2], values[1] != 1}); !s.ranged {
		s.end = s.start
	}
	return nil
}

func (o *Options) setIDs(text string) (err error) {
	first, end, _ := strings.Cut(text, ":")
	if o.firstID, err = strconv.ParseUint(first, 10, 64); err == nil {
		if o.endID = o.firstID + min(math.MaxUint32, math.MaxUint64-o.firstID); end != "" {
			o.endID, err = strconv.ParseUint(end, 10, 64)
		}
	}
	if o.firstID = max(o.firstID, 1); err != nil || o.endID <= o.firstID { // 0 means no sequence
		return errors.New("expected start or start:end, whole numbers with the end above the start")
	}
	return nil
}

func (o *Options) addShape(text string) error {
	name, shape, err := workload.ParseShape(text)
	o.inputs.Shapes[name] = shape
	return err
}

func (o *Options) addParameter(text string) (err error) {
	name, rest, _ := strings.Cut(text, ":")
	colon := strings.LastIndex(rest, ":")
	if name == "" || colon < 0 {
		return errors.New("expected name:value:type")
	}
	var value any
	switch text, kind := rest[:colon], rest[colon+1:]; kind {
	case "string":
		value = text
	case "bool":
		value, err = strconv.ParseBool(text)
	case "int":
		value, err = strconv.ParseInt(text, 10, 64)
	default:
		return fmt.Errorf("the type is %q, but must be bool, int or string", kind)
	}
	if err != nil {
		return fmt.Errorf("%q is not a valid %s", rest[:colon], rest[colon+1:])
	}
	return o.parameters.SetParam(name, value)
}
