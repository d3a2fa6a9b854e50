package report

import (
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

func TestTextStaysText(t *testing.T) {
	const hostile = `"><script>alert(1)</script></title></svg>`
	var out strings.Builder
	err := Page{hostile, hostile, []Section{
		Figures{{hostile, hostile, hostile}},
		Text{hostile, hostile},
		Table{hostile, hostile, []string{hostile}, [][]string{{hostile}}},
		Lines{hostile, hostile, Axis{Title: hostile}, Axis{hostile, true}, []Series{{Name: hostile, Points: []Point{{1, 2, hostile}, {math.NaN(), 1, ""}, {2, 0, ""}}}}},
		Bars{hostile, hostile, hostile, []string{hostile}, []Bar{{hostile, []float64{1, math.Inf(1)}}}},
	}}.Write(&out)
	page := out.String()
	if err != nil || strings.Contains(page, "<script") || strings.Contains(page, "NaN") || strings.Contains(page, "Zgotmpl") || strings.Count(page, "<circle") != 1 {
		t.Errorf("error %v in\n%s", err, page)
	}
}

func TestEveryPointLandsOnTheChart(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		axis := Axis{Log: rapid.Bool().Draw(t, "log")}
		values := rapid.SliceOf(rapid.Float64().Filter(axis.shows)).Draw(t, "values")
		s := axis.scale(values, 0, 100)
		for _, v := range values {
			if at := s.at(v); !(at >= 0 && at <= 100) {
				t.Fatalf("%g is at %g", v, at)
			}
		}
		if len(s.Ticks) < 2 || len(s.Ticks) > 12 {
			t.Fatalf("ticks are %v", s.Ticks)
		}
	})
}

func TestNumber(t *testing.T) {
	for v, want := range map[float64]string{0: "0", 0.30000000000000004: "0.3", 21.456: "21.46", 999.99: "1000", 1234567.8: "1,234,568", -123456: "-123,456"} {
		if got := Number(v); got != want {
			t.Errorf("%g is %q, want %q", v, got, want)
		}
	}
}
