// Package tune finds the settings that give a model its highest throughput
// within a latency limit, by serving a scratch copy of it and measuring.
package tune

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

const (
	samples   = 4 // distinct requests whose outputs are compared
	finalists = 3
	// searchShare of the budget goes to the search, and the rest to the finalists.
	searchShare = 0.65
	// leastGain is what a setting must gain over the baseline, since less could be noise.
	leastGain = 1.02
)

// Options say what to tune, and for what.
type Options struct {
	Repository, Model string
	With              []string // other models that it calls
	Server            []string // the command that serves a repository
	Space             Space
	// Exhaustive tries all of Space, not only the surroundings of the best setting.
	Exhaustive   bool
	LatencyLimit time.Duration // at Percentile; 0 for none
	Percentile   float64
	Budget       time.Duration
	Window       time.Duration // the shortest measurement
	// Rounds is how often the leaders are measured again, with any Rivals that the search tried.
	Rounds int
	Rivals []Setting
	// Tolerance is for floats among the outputs. At infinity no output is compared.
	Tolerance float64
	Inputs    workload.Options
	InputData []string // files of requests; empty for generated ones
	Progress  io.Writer
}

func (o Options) configPath() string { return filepath.Join(o.Repository, o.Model, config.FileName) }

// A Result is the outcome of a search.
type Result struct {
	// Best is the Baseline if nothing beat it. It is beyond the limit if everything was.
	Best, Baseline Trial
	Config         *pb.ModelConfig // of Best
	Trials         []Trial         // of the search, in order
	// Finals are the leaders and the baseline, each the median of fresh measurements,
	// since the best of many noisy figures flatters itself. They are empty if time ran out.
	Finals   []Trial
	Settings int // in the whole grid

	options Options
	model   subject
}

type tuner struct {
	Options
	scratch  *scratch
	model    subject
	requests []*protocol.Request
	expected [][]protocol.Tensor // for the first requests
	peak     float64             // the highest throughput so far
}

// Run searches until it is done, the budget is spent or ctx ends, and returns the best so far.
// It changes nothing in the repository.
func Run(ctx context.Context, o Options) (*Result, error) {
	if o.Budget <= 0 || o.Window <= 0 || o.LatencyLimit < 0 || o.Inputs.Batch < 1 || !(o.Percentile > 0 && o.Percentile <= 100) || !(o.Tolerance >= 0) {
		return nil, errors.New("the budget, window and batch size must be above 0, the percentile above 0 and up to 100, and the latency limit and tolerance 0 or more")
	}
	if err := o.Space.check(); err != nil {
		return nil, err
	}
	start := time.Now()
	ctx, cancel := context.WithTimeoutCause(ctx, o.Budget, fmt.Errorf("the budget of %v ran out before the baseline was measured", o.Budget))
	defer cancel()
	scratch, err := newScratch(o)
	if err != nil {
		return nil, err
	}
	defer scratch.remove()
	t := &tuner{Options: o, scratch: scratch}
	if err := t.study(ctx); err != nil {
		return nil, cmp.Or(context.Cause(ctx), err)
	}
	grid, err := newGrid(o.Space, t.model, runtime.GOMAXPROCS(0))
	if err != nil {
		return nil, err
	}
	baseline := t.try(ctx, Setting{}, o.Window)
	if errors.Is(baseline.Discarded, errDiffers) {
		return nil, fmt.Errorf("the model does not repeat its own results (%w); raise --tolerance, or set it to inf to compare nothing", baseline.Discarded)
	} else if baseline.Discarded != nil {
		return nil, cmp.Or(context.Cause(ctx), fmt.Errorf("the baseline: %w", baseline.Discarded))
	}
	t.show(baseline)
	r := &Result{Trials: []Trial{baseline}, Settings: len(grid.settings), options: o, model: t.model}
	for time.Since(start).Seconds() < searchShare*o.Budget.Seconds() {
		setting, ok := grid.next(r.Trials, o.Exhaustive)
		if !ok {
			break
		}
		trial := t.try(ctx, setting, o.Window)
		if ctx.Err() != nil {
			break
		}
		t.show(trial)
		r.Trials = append(r.Trials, trial)
	}
	r.Finals = t.confirm(ctx, r.Trials)
	r.choose()
	return r, nil
}

// study learns the model's complete config, makes its requests, and takes its outputs for them one at a time.
func (t *tuner) study(ctx context.Context) (err error) {
	if t.model.written, err = config.Read(t.configPath()); errors.Is(err, fs.ErrNotExist) {
		t.model.written = &pb.ModelConfig{}
	} else if err != nil {
		return err
	}
	var steps []string
	for _, step := range t.model.written.GetEnsembleScheduling().GetStep() {
		steps = append(steps, step.ModelName)
	}
	if steps != nil {
		return fmt.Errorf("'%s' is an ensemble, which has no settings of its own; tune one of its steps, %q", t.Model, steps)
	}
	return t.scratch.serve(ctx, t.model.written, func(client *kserve.Client) error {
		if t.model.complete, err = client.ModelConfig(ctx, t.Model, ""); err != nil {
			return err
		}
		if err := t.model.check(); err != nil {
			return err
		}
		if t.requests, err = t.makeRequests(ctx, client); err != nil {
			return err
		}
		for _, request := range t.requests[:min(samples, len(t.requests))] {
			resp, err := client.Infer(ctx, request)
			if err != nil {
				return fmt.Errorf("the model refuses a request (--input-data gives real ones): %w", err)
			}
			t.expected = append(t.expected, resp.Outputs)
		}
		return nil
	})
}

func (t *tuner) makeRequests(ctx context.Context, client *kserve.Client) (requests []*protocol.Request, err error) {
	model, err := workload.Describe(ctx, client, t.Model, "")
	if err != nil {
		return nil, err
	}
	if len(t.InputData) > 0 {
		data, err := workload.Load(model, t.Inputs, t.InputData...)
		if err != nil {
			return nil, err
		}
		for n := range data.Streams[0] {
			requests = append(requests, data.Request(n))
		}
		return requests, nil
	}
	for o := t.Inputs; len(requests) < samples; o.Seed, o.Warn = o.Seed+1, nil {
		data, err := workload.Generate(model, o)
		if err != nil {
			return nil, err
		}
		requests = append(requests, data.Request(0))
	}
	return requests, nil
}

// confirm measures the baseline and the leaders again, in turns, and returns the median of each.
func (t *tuner) confirm(ctx context.Context, trials []Trial) (finals []Trial) {
	leaders := ranked(trials[1:])
	for i := len(leaders) - 1; i >= finalists; i-- {
		if !slices.Contains(t.Rivals, leaders[i].Setting) {
			leaders = slices.Delete(leaders, i, i+1)
		}
	}
	leaders = append(leaders, trials[0])
	var round time.Duration
	for _, leader := range leaders {
		round += leader.took
	}
	deadline, _ := ctx.Deadline()
	window := t.Window
	if time.Until(deadline) > 2*time.Duration(t.Rounds)*round {
		window *= 2
	}
	repeats := make([][]Trial, len(leaders))
	for n := 1; n <= t.Rounds && time.Until(deadline) > round && ctx.Err() == nil; n++ {
		fmt.Fprintf(t.Progress, "Measuring the leaders again, round %d\n", n)
		start := time.Now()
		for i, leader := range leaders {
			if trial := t.try(ctx, leader.Setting, window); ctx.Err() == nil {
				t.show(trial)
				repeats[i] = append(repeats[i], trial)
			}
		}
		round = time.Since(start)
	}
	for _, runs := range repeats {
		if len(runs) == 0 {
			return nil
		}
		if i := slices.IndexFunc(runs, func(t Trial) bool { return t.Discarded != nil }); i >= 0 {
			finals = append(finals, runs[i])
		} else {
			finals = append(finals, ranked(runs)[len(runs)/2])
		}
	}
	return finals
}

// ranked returns the trials that were not discarded, the best first.
func ranked(trials []Trial) []Trial {
	usable := slices.DeleteFunc(slices.Clone(trials), func(t Trial) bool { return t.Discarded != nil })
	slices.SortStableFunc(usable, compareTrials)
	return usable
}

func (r *Result) choose() {
	r.Baseline = r.Trials[0]
	contenders := ranked(r.Trials)
	if len(r.Finals) > 0 {
		if contenders = ranked(r.Finals); r.Finals[len(r.Finals)-1].Discarded == nil {
			r.Baseline = r.Finals[len(r.Finals)-1]
		}
	}
	r.Best = slices.MinFunc(append(contenders, r.Baseline), compareTrials)
	if r.Baseline.Within && r.Best.Throughput < leastGain*r.Baseline.Throughput {
		r.Best = r.Baseline
	}
	if r.Config = r.model.config(r.Best.Setting); r.Best.Setting == (Setting{}) && config.Format(r.Config) == "\n" {
		r.Config = r.model.complete
	}
}

func (t *tuner) show(trial Trial) {
	fmt.Fprintf(t.Progress, "  %-58s %s\n", trial.Setting, t.outcome(trial))
}

func (o Options) outcome(t Trial) string {
	if t.Discarded != nil {
		lines := strings.Split(strings.TrimSpace(t.Discarded.Error()), "\n") // a server's reason ends its log
		return "discarded: " + lines[len(lines)-1]
	}
	text := fmt.Sprintf("%.1f infer/s, p%g %.2f ms at concurrency %d", t.Throughput, o.Percentile, ms(t.Latency), t.Concurrency)
	if !t.Within {
		text += ", beyond the limit"
	}
	return text
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }
