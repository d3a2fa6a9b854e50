package tune

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"time"
)

// radius is how many steps from the best setting the search looks.
const radius = 2

// A Space lists the values to try. An empty list is chosen to suit the model and the machine.
type Space struct {
	Backends                       []string
	Instances, Threads, BatchSizes []int
	Delays                         []time.Duration
}

// A grid is the settings of a complete Space.
type grid struct {
	Space
	settings []Setting
	cores    int
}

// doublings returns 1, 2, 4 and so on, and the limit itself.
func doublings(limit int) (values []int) {
	for n := 1; n < 2*limit; n *= 2 {
		values = append(values, min(n, limit))
	}
	return values
}

func sorted[T cmp.Ordered](given, otherwise []T) []T {
	if len(given) == 0 {
		given = otherwise
	}
	return slices.Compact(slices.Sorted(slices.Values(given)))
}

func (s Space) check() error {
	counts := slices.Concat(s.Instances, s.Threads, s.BatchSizes, []int{1})
	if slices.Min(counts) < 1 || slices.Max(counts) > 4096 || slices.ContainsFunc(s.Delays, func(d time.Duration) bool { return d < 0 }) {
		return errors.New("instances, threads and batch sizes must be from 1 to 4096, and no delay may be negative")
	}
	if max(len(s.Instances), len(s.Threads), len(s.BatchSizes), len(s.Delays)) > 16 {
		return errors.New("a list of settings may hold up to 16 values")
	}
	return nil
}

func newGrid(s Space, m subject, cores int) (*grid, error) {
	g := &grid{cores: cores}
	instances, threads, batches := doublings(min(2*cores, 8)), []int{0}, []int{1}
	if m.threaded() {
		instances, threads = append(doublings(cores), 2*cores), doublings(cores)
	} else if len(s.Threads) > 0 {
		return nil, errors.New("--threads is for a model that ONNX Runtime or OpenVINO runs on the processor")
	}
	if size := int(m.complete.MaxBatchSize); size > 0 {
		batches = doublings(max(size, 32))
	} else if slices.Max(append(s.BatchSizes, 1)) > 1 {
		return nil, errors.New("--batch-sizes is for a model whose max_batch_size is above 0")
	}
	g.Space = Space{
		sorted(s.Backends, m.backends()), sorted(s.Instances, instances), sorted(s.Threads, threads), sorted(s.BatchSizes, batches),
		sorted(s.Delays, []time.Duration{0, time.Millisecond, 5 * time.Millisecond}),
	}
	for _, backend := range g.Backends {
		if !slices.Contains(m.backends(), backend) {
			return nil, fmt.Errorf("--backends: this model can run on %q, not on %q", m.backends(), backend)
		}
		for _, count := range g.Instances {
			for _, each := range g.Threads {
				if total := count * each; m.threaded() && len(s.Instances)+len(s.Threads) == 0 && (2*total < cores || total > 2*cores) {
					continue // leaves most cores idle, or crowds them
				}
				g.addBatches(Setting{Backend: backend, Instances: count, Threads: each})
			}
		}
	}
	return g, nil
}

func (g *grid) addBatches(s Setting) {
	for _, s.Batch = range g.BatchSizes {
		delays := g.Delays
		if s.Batch == 1 {
			delays = []time.Duration{0}
		}
		for _, s.Delay = range delays {
			g.settings = append(g.settings, s)
		}
	}
}

func steps[T comparable](axis []T, a, b T) int {
	from, to := max(slices.Index(axis, a), 0), max(slices.Index(axis, b), 0)
	return max(from-to, to-from)
}

// distance counts the steps between settings. Trading threads for instances is one step.
func (g *grid) distance(a, b Setting) int {
	return steps(g.Backends, a.Backend, b.Backend) + max(steps(g.Instances, a.Instances, b.Instances), steps(g.Threads, a.Threads, b.Threads)) +
		steps(g.BatchSizes, a.Batch, b.Batch) + steps(g.Delays, a.Delay, b.Delay)
}

// seeds are where the search starts: on each runtime, one instance a core, and then one wide instance.
func (g *grid) seeds() (seeds []Setting) {
	for _, layout := range [][2]int{{g.cores, 1}, {1, g.cores}} {
		for _, backend := range g.Backends {
			gap := func(s Setting) int {
				return max(s.Instances-layout[0], layout[0]-s.Instances) + max(s.Threads-layout[1], layout[1]-s.Threads)
			}
			own := slices.DeleteFunc(slices.Clone(g.settings), func(s Setting) bool { return s.Backend != backend })
			seeds = append(seeds, slices.MinFunc(own, func(a, b Setting) int { return gap(a) - gap(b) }))
		}
	}
	return seeds
}

// next returns what to try after the given trials: the seeds, then whatever is nearest
// to the best so far. Unless exhaustive, it ends when nothing within the radius is left.
func (g *grid) next(trials []Trial, exhaustive bool) (Setting, bool) {
	tried, usable := map[Setting]bool{}, []Trial{}
	// A runtime or a batch size that has been discarded twice, and has never worked, is given up.
	discards, works := map[any]int{}, map[any]bool{}
	for _, t := range trials {
		tried[t.Setting] = true
		for _, value := range []any{t.Backend, t.Batch} {
			if works[value] = works[value] || t.Discarded == nil; t.Discarded != nil {
				discards[value]++
			}
		}
		if t.Discarded == nil && t.Setting != (Setting{}) {
			usable = append(usable, t)
		}
	}
	hopeless := func(value any) bool { return !exhaustive && discards[value] >= 2 && !works[value] }
	left := slices.DeleteFunc(append(g.seeds(), g.settings...), func(s Setting) bool { return tried[s] || hopeless(s.Backend) || hopeless(s.Batch) })
	if len(left) == 0 {
		return Setting{}, false
	}
	if slices.Contains(g.seeds(), left[0]) || len(usable) == 0 {
		return left[0], true
	}
	best := slices.MinFunc(usable, compareTrials).Setting
	nearest := slices.MinFunc(left, func(a, b Setting) int { return g.distance(a, best) - g.distance(b, best) })
	return nearest, exhaustive || g.distance(nearest, best) <= radius
}
