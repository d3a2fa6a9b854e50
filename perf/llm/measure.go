package llm

import (
	"context"
	"math"
	"slices"
	"sync"
	"time"

	"gonum.org/v1/gonum/stat"

	"github.com/neso/neso/perf/load"
)

// A point is one combination of a sweep.
type point struct{ concurrency, input, output int }

// A measurement pools the replies at one point. Times are in ms.
type measurement struct {
	*load.Window
	ttft, tpot, itl, e2e series
	input, cached        series // tokens of each request, if the server counts them
	output               int    // tokens of all
}

type series []float64

// mean is NaN for an empty series, as is percentile.
func (s series) mean() float64 { return stat.Mean(s, nil) }

// percentile interpolates between ranks, as NumPy does. The series must be sorted.
func (s series) percentile(p float64) float64 {
	if len(s) == 0 {
		return math.NaN()
	}
	rank, fraction := math.Modf(p / 100 * float64(len(s)-1))
	below, above := s[int(rank)], s[min(int(rank)+1, len(s)-1)]
	return below + fraction*(above-below)
}

func (m *measurement) add(r *reply) {
	ms := func(d time.Duration) float64 { return float64(d) / float64(time.Millisecond) }
	first, last := r.steps[0], r.steps[len(r.steps)-1]
	m.ttft, m.e2e, m.output = append(m.ttft, ms(first)), append(m.e2e, ms(last)), m.output+r.tokens()
	if r.tokens() > 1 {
		m.tpot = append(m.tpot, ms(last-first)/float64(r.tokens()-1))
	}
	for i, step := range r.steps[1:] {
		m.itl = append(m.itl, ms(step-r.steps[i]))
	}
	if r.input > 0 {
		m.input, m.cached = append(m.input, float64(r.input)), append(m.cached, float64(r.cached))
	}
}

// measure carries out a plan with prompts of that many words.
func (c *client) measure(ctx context.Context, plan load.Plan, words, tokens int) (m *measurement, err error) {
	m = &measurement{}
	var mu sync.Mutex
	m.Window, err = load.Measure(ctx, plan, 0, 0, func(ctx context.Context, _ int) error {
		r, err := c.generate(ctx, prompt(words), tokens)
		if err == nil {
			mu.Lock()
			defer mu.Unlock()
			m.add(r)
		}
		return err
	})
	for _, s := range []series{m.ttft, m.tpot, m.itl, m.e2e} {
		slices.Sort(s)
	}
	return m, err
}
