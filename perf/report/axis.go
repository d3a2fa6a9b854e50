package report

import (
	"math"
	"slices"
)

// An Axis starts at 0, unless it is logarithmic. Its title should give the unit.
type Axis struct {
	Title string
	Log   bool
}

// shows reports whether v has a place on the axis.
func (a Axis) shows(v float64) bool { return math.Abs(v) < 1e100 && (!a.Log || v > 1e-100) }

// A scale maps values to pixels.
type scale struct {
	log       bool
	low, high float64 // the logarithms, if log
	from, to  float64
	Ticks     []tick
}

type tick struct {
	At    float64
	Label string
}

// scale fits the axis to values, between round numbers.
func (a Axis) scale(values []float64, from, to float64) scale {
	s := scale{log: a.Log, from: from, to: to}
	low, high := 1.0, 1.0
	if len(values) > 0 {
		low, high = slices.Min(values), slices.Max(values)
	}
	var marks []float64
	if a.Log {
		marks = logMarks(low, high)
	} else {
		marks = linearMarks(min(low, 0), max(high, 0))
	}
	s.low, s.high = s.transform(marks[0]), s.transform(marks[len(marks)-1])
	for _, mark := range marks {
		s.Ticks = append(s.Ticks, tick{s.at(mark), Number(mark)})
	}
	return s
}

func (s scale) transform(v float64) float64 {
	if s.log {
		return math.Log10(v)
	}
	return v
}

func (s scale) at(v float64) float64 {
	return math.Round(10*(s.from+(s.transform(v)-s.low)/(s.high-s.low)*(s.to-s.from))) / 10
}

func linearMarks(low, high float64) (marks []float64) {
	if high-low < 1e-100 {
		high = 1
	}
	step := math.Pow10(int(math.Floor(math.Log10((high - low) / 6))))
	for _, factor := range []float64{2, 2.5, 2} {
		if (high-low)/step > 6 {
			step *= factor
		}
	}
	for i := math.Floor(low / step); i <= math.Ceil(high/step); i++ {
		marks = append(marks, i*step)
	}
	return marks
}

func logMarks(low, high float64) (marks []float64) {
	factors := []float64{1}
	if high/low < 300 {
		factors = []float64{1, 2, 5}
	}
	stride := 1 + int(math.Log10(high/low))/8
	for power := int(math.Floor(math.Log10(low))); ; power += stride {
		for _, factor := range factors {
			mark := factor * math.Pow10(power)
			if mark <= low {
				marks = marks[:0]
			}
			if marks = append(marks, mark); mark >= high && len(marks) > 1 {
				return marks
			}
		}
	}
}
