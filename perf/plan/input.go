package plan

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits on input. They keep every answer finite and quick.
const (
	maxInput   = 1 << 20 // bytes
	maxBatch   = 16384
	maxTime    = 3_600_000 // ms
	tiny, huge = 1e-6, 1e12
)

// within refuses a value outside a range, and NaN.
func within[T int | float64](name string, value, least, most T) error {
	if value >= least && value <= most {
		return nil
	}
	plain := func(v T) string { return strconv.FormatFloat(float64(v), 'f', -1, 64) }
	return fmt.Errorf("%s must be from %s to %s, got %v", name, plain(least), plain(most), value)
}

func checkLine(alpha, beta float64) error {
	if err := errors.Join(within("alpha", alpha, 0, maxTime), within("beta", beta, 0, maxTime)); err != nil {
		return err
	}
	return within("alpha + beta", alpha+beta, tiny, maxTime)
}

// Decode reads one JSON object into a Problem or a Sizing, keeping the fields
// that it leaves out. It refuses an unknown field, which may be a misspelled target.
func Decode(r io.Reader, into any) error {
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxInput+1))
	if err != nil {
		return err
	}
	if len(text) > maxInput {
		return errors.New("the input is larger than 1 MiB")
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	err = decoder.Decode(into)
	if wrong, ok := errors.AsType[*json.UnmarshalTypeError](err); ok && wrong.Field != "" {
		name, want := wrong.Field[strings.LastIndexByte(wrong.Field, '.')+1:], "a number"
		if wrong.Type.Name() == "int" {
			want = "a whole number"
		}
		return fmt.Errorf("%s must be %s, got %s", name, want, wrong.Value)
	}
	if err != nil {
		return fmt.Errorf("expected a JSON object: %w", err)
	}
	if _, err := decoder.Token(); !errors.Is(err, io.EOF) {
		return errors.New("there is more text after the JSON object")
	}
	var fields map[string]any
	_ = json.Unmarshal(text, &fields) // it has been read once
	for name, value := range fields {
		if value == nil { // as a NaN is often written; it would count as 0
			return fmt.Errorf("%s must be a number, got null", name)
		}
	}
	return nil
}
