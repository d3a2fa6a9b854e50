// Package plan predicts a server's latency under Poisson load and sizes a
// deployment. A step over n requests takes alpha + beta*n milliseconds. An LLM
// server, whose requests join and leave a running batch, is a [Problem]; a
// dynamic batcher, whose batches run to their end, is a [Batcher].
package plan

import (
	"errors"
	"fmt"
	"math"
)

const (
	msPerMinute = 60_000
	// margin keeps the rates that a Problem considers away from zero and from capacity.
	margin = 0.001
)

// A Problem describes an LLM server and its load.
type Problem struct {
	RPM          float64 `json:"RPM"` // requests a minute; for Solve
	MaxBatchSize int     `json:"maxBatchSize"`
	AvgNumTokens float64 `json:"avgNumTokens"`
	Alpha        float64 `json:"alpha"` // ms
	Beta         float64 `json:"beta"`  // ms
	MaxQueueSize int     `json:"maxQueueSize"`
	TargetWait   float64 `json:"targetWait"` // seconds in the queue; for Target, 0 for none
	TargetITL    float64 `json:"targetITL"`  // ms between tokens; for Target, 0 for none
}

// An Analysis is the steady state of a Problem. Rates are in requests a minute.
type Analysis struct {
	Throughput    float64 `json:"throughput"`
	AvgRespTime   float64 `json:"avgRespTime"`  // seconds
	AvgWaitTime   float64 `json:"avgWaitTime"`  // seconds
	AvgNumInServ  float64 `json:"avgNumInServ"` // in the batch, not in the queue
	AvgTokenTime  float64 `json:"avgTokenTime"` // ms
	MaxRPM        float64 `json:"maxRPM"`
	RPMTargetWait float64 `json:"RMPTargetWait"` // llm-inferno's spelling, which its clients read
	RPMTargetITL  float64 `json:"RPMTargetITL"`
}

// Solve analyses p at its RPM.
func Solve(p Problem) (Analysis, error) {
	if err := errors.Join(p.check(), within("RPM", p.RPM, tiny, huge)); err != nil {
		return Analysis{}, err
	}
	if p.RPM > p.maxRPM() {
		return Analysis{}, fmt.Errorf("RPM %g is above the most that this server sustains, %.6g", p.RPM, p.maxRPM())
	}
	return p.at(p.RPM), nil
}

// Target analyses p at the highest rate that meets its targets.
func Target(p Problem) (Analysis, error) {
	err := errors.Join(p.check(), within("targetWait", p.TargetWait, 0, huge), within("targetITL", p.TargetITL, 0, huge))
	if err != nil {
		return Analysis{}, err
	}
	if p.TargetWait == 0 && p.TargetITL == 0 {
		return Analysis{}, errors.New("give targetWait, targetITL or both")
	}
	if p.TargetWait > 0 && p.MaxQueueSize == 0 {
		return Analysis{}, errors.New("targetWait needs a maxQueueSize above 0: with no queue, requests are refused and none waits")
	}
	rpm := p.maxRPM()
	meet := func(name, unit string, target float64, measure func(Analysis) float64) (float64, error) {
		if target == 0 {
			return 0, nil
		}
		low := margin * p.service(1)
		if least := measure(p.at(low)); least > target {
			return 0, fmt.Errorf("%s of %g %s is impossible: a nearly idle server takes %.6g %[3]s", name, target, unit, least)
		}
		rate := highest(low, p.maxRPM(), 1e-9, func(rate float64) bool { return measure(p.at(rate)) <= target })
		rpm = min(rpm, rate)
		return rate, nil
	}
	forWait, errWait := meet("targetWait", "s", p.TargetWait, func(a Analysis) float64 { return a.AvgWaitTime })
	forITL, errITL := meet("targetITL", "ms", p.TargetITL, func(a Analysis) float64 { return a.AvgTokenTime })
	if err := errors.Join(errWait, errITL); err != nil {
		return Analysis{}, err
	}
	a := p.at(rpm)
	a.RPMTargetWait, a.RPMTargetITL = forWait, forITL
	return a, nil
}

func (p Problem) check() error {
	return errors.Join(
		checkLine(p.Alpha, p.Beta),
		within("maxBatchSize", p.MaxBatchSize, 1, maxBatch),
		within("avgNumTokens", p.AvgNumTokens, 1, 10_000_000),
		within("maxQueueSize", p.MaxQueueSize, 0, 100_000_000),
	)
}

// service returns the requests a minute that a batch of n completes.
func (p Problem) service(n int) float64 {
	return msPerMinute * float64(n) / (p.AvgNumTokens * (p.Alpha + p.Beta*float64(n)))
}

func (p Problem) maxRPM() float64 { return (1 - margin) * p.service(p.MaxBatchSize) }

// at solves the birth-death chain, in time that does not depend on the queue's size.
func (p Problem) at(rpm float64) Analysis {
	// Each sum is over weights proportional to the states' probabilities, which
	// span more than a float can hold and so are scaled back as they grow.
	weight, total, serving, completing := 1.0, 1.0, 0.0, 0.0
	for n := 1; n <= p.MaxBatchSize; n++ {
		completing += weight * rpm
		weight *= rpm / p.service(n)
		total, serving = total+weight, serving+float64(n)*weight
		if weight > 1e100 {
			total, serving, completing, weight = total/weight, serving/weight, completing/weight, 1
		}
	}
	// Past a full batch the weights are a geometric series.
	full, queue := p.service(p.MaxBatchSize), float64(p.MaxQueueSize)
	rho := rpm / full
	last := math.Pow(rho, queue)
	tail := weight * rho * (1 - last) / (1 - rho)
	waiting := weight * rho * (1 - last*(1+queue*(1-rho))) / ((1 - rho) * (1 - rho))
	total, serving, completing = total+tail, serving+float64(p.MaxBatchSize)*tail, completing+full*tail
	return Analysis{
		Throughput:   completing / total,
		AvgRespTime:  60 * (serving + waiting) / completing,
		AvgWaitTime:  60 * waiting / completing,
		AvgNumInServ: serving / total,
		AvgTokenTime: msPerMinute * serving / completing / p.AvgNumTokens,
		MaxRPM:       p.maxRPM(),
	}
}

// highest returns the greatest rate up to high that is ok, to a relative tolerance. Low must be ok.
func highest(low, high, tolerance float64, ok func(rate float64) bool) float64 {
	if ok(high) {
		return high
	}
	for high-low > tolerance*low {
		if middle := (low + high) / 2; ok(middle) {
			low = middle
		} else {
			high = middle
		}
	}
	return low
}
