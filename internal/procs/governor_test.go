package procs

import (
	"testing"
	"time"
)

func TestOneProcessorIsOnlyForCheapRequestsThatItCanCarry(t *testing.T) {
	wide, narrow, resting := state{}, state{narrow: true}, state{wait: rest}
	for name, c := range map[string]struct {
		from     state
		requests int64
		busy     float64
		want     state
	}{
		"a light stream":           {wide, 200, 0.9, narrow},
		"which stays light":        {narrow, 300, 0.7, narrow},
		"which fills a processor":  {narrow, 1500, 0.95, resting},
		"which turns costly":       {narrow, 20, 0.5, resting},
		"which stops":              {narrow, 0, 0, resting},
		"a heavy stream":           {wide, 3000, 2, wide},
		"large tensors":            {wide, 30, 0.8, wide},
		"a few requests":           {wide, 3, 0.01, wide},
		"soon after falling short": {resting, 200, 0.9, state{wait: rest - 1}},
	} {
		if got := c.from.next(c.requests, time.Duration(c.busy*float64(period)), period); got != c.want {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
	}
}
