package analyzer

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"
)

func status(err error) int {
	if coded, ok := errors.AsType[exitError](err); ok {
		return coded.status
	}
	return 0
}

const spellings = "-mx -b4 -vva -iGRPC --concurrency=2:8:2 --percentile=95 --percentile 99 --measurement-int 010 --shape a:b:1,2 --request-parameter k:a:b:string -H K:V"

func TestFlagsAreSpelledAsForGetopt(t *testing.T) {
	o, err := Parse(strings.Fields(spellings))
	if err != nil || o.modelName != "x" || o.inputs.Batch != 4 || o.verbose != 2 || !o.async || o.address() != "grpc://localhost:8001" ||
		o.concurrency != (span{2, 8, 2, true}) || o.percentile != 99 || o.windowMillis != 10 || len(o.inputs.Shapes["a:b"]) != 2 ||
		o.parameters.Params["k"] != "a:b" || o.headers.Get("k") != "V" {
		t.Errorf("got %+v, %v", o, err)
	}
}

func TestBadFlagsAreNamed(t *testing.T) {
	for flags, want := range map[string]string{
		"--trace-level TIMESTAMPS":   "--trace-level is not supported",
		"--enable-mpi":               "--enable-mpi is not supported",
		"-t4":                        "-t is not supported",
		"-z":                         "-z is not supported",
		"--shared-memory cuda":       `"cuda" for "--shared-memory"`,
		"--service-kind torchserve":  `"torchserve" for "--service-kind"`,
		"--nonsense":                 "--nonsense",
		"--request 4":                "--request",
		"-b 1.5":                     "whole number",
		"--request-rate-range 1:5:0": "above 0",
		"--request-rate-range NaN":   "not a number",
		"--concurrency-range 1:0":    "needs --latency-threshold",
		"--concurrency-range 2 --request-rate-range 2": "only one of",
		"--streaming": "needs -i grpc",
		"--timeout 5": "with its unit",
	} {
		if _, err := Parse(strings.Fields("-m x " + flags)); status(err) != exitOther || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gives %v, want %s", flags, err, want)
		}
	}
}

func TestSearchOrder(t *testing.T) {
	for _, c := range []struct {
		search func(func(float64) (verdict, error)) error
		want   []float64
	}{
		{func(try func(float64) (verdict, error)) error { return sweep(span{1, 0, 4, true}, try) }, []float64{1, 5, 9, 13}},
		{func(try func(float64) (verdict, error)) error { return sweep(span{0.5, 1.5, 0.5, true}, try) }, []float64{0.5, 1, 1.5}},
		{func(try func(float64) (verdict, error)) error { return bisect(span{1, 32, 1, true}, true, try) }, []float64{1, 32, 16, 8, 12, 10, 11}},
	} {
		var tried []float64
		err := c.search(func(level float64) (verdict, error) {
			tried = append(tried, level)
			return verdict{true, level <= 10}, nil
		})
		if err != nil || !slices.Equal(tried, c.want) {
			t.Errorf("tried %v, %v; want %v", tried, err, c.want)
		}
	}
}

func TestIntervalsFile(t *testing.T) {
	gaps, err := parseIntervals("f", "100\n\n 2.5 \n")
	if err != nil || !slices.Equal(gaps, []time.Duration{100_000, 2500}) {
		t.Error(gaps, err)
	}
	for text, want := range map[string]string{"1\n-1": `f, line 2: "-1" is not`, "0\n": "no interval above 0"} {
		if _, err := parseIntervals("f", text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gives %v", text, err)
		}
	}
}

func FuzzFlags(f *testing.F) {
	f.Add(spellings)
	f.Add("-m x --sequence-id-range 5:9 --request-rate-range 0.5:2:0.5 --binary-search -l 9")
	f.Fuzz(func(t *testing.T, line string) {
		o, err := Parse(strings.Fields(line))
		if levels := o.levels(); err == nil && !(levels.start > 0 && levels.step > 0 && o.firstID < o.endID && o.inputs.Batch > 0) {
			t.Errorf("accepted %+v", o)
		}
	})
}

func FuzzIntervals(f *testing.F) {
	f.Add("100\n2.5\n")
	f.Fuzz(func(t *testing.T, text string) {
		if gaps, err := parseIntervals("f", text); err == nil && (slices.Min(gaps) < 0 || slices.Max(gaps) == 0) {
			t.Errorf("accepted %v", gaps)
		}
	})
}
