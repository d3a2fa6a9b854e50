package tune

import (
	"errors"
	"math"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

func parse(t *testing.T, text string) *pb.ModelConfig {
	t.Helper()
	c := &pb.ModelConfig{}
	if err := prototext.Unmarshal([]byte(text), c); err != nil {
		t.Fatal(err)
	}
	return c
}

func onnxModel(t *testing.T) subject {
	const written = `max_batch_size: 8 dynamic_batching { priority_levels: 2 }
		parameters [{key: "INSTANCE_COUNT" value {string_value: "auto"}}, {key: "intra_op_thread_count" value {string_value: "3"}}] `
	return subject{parse(t, written), parse(t, written+`backend: "onnxruntime" platform: "onnxruntime_onnx" default_model_filename: "model.onnx"
		version_policy { latest { num_versions: 1 } } instance_group { name: "m" count: 2 kind: KIND_CPU }`)}
}

func TestConfigForASetting(t *testing.T) {
	m := onnxModel(t)
	for s, want := range map[Setting]string{
		{openVINO, 4, 2, 2, time.Millisecond}: `backend: "openvino" max_batch_size: 8 instance_group { count: 4 kind: KIND_CPU }
			dynamic_batching { priority_levels: 2 preferred_batch_size: 2 max_queue_delay_microseconds: 1000 }
			parameters { key: "INFERENCE_NUM_THREADS" value { string_value: "8" } }`,
		{onnxRuntime, 4, 2, 16, 0}: `backend: "onnxruntime" platform: "onnxruntime_onnx" max_batch_size: 16 instance_group { count: 4 kind: KIND_CPU }
			dynamic_batching { priority_levels: 2 } parameters { key: "intra_op_thread_count" value { string_value: "5" } }`,
	} {
		if got := m.config(s); !proto.Equal(got, parse(t, want+` default_model_filename: "model.onnx"`)) {
			t.Errorf("%v:\n%s", s, config.Format(got))
		}
	}
	if !proto.Equal(m.written, onnxModel(t).written) || !proto.Equal(m.complete, onnxModel(t).complete) {
		t.Error("the baseline's config was changed")
	}
}

// search follows the policy over a landscape, in which a throughput of 0 is a discard.
func search(t *testing.T, exhaustive bool, throughput func(Setting) float64) (*grid, []Trial) {
	g, err := newGrid(Space{}, onnxModel(t), 16)
	if err != nil {
		t.Fatal(err)
	}
	var trials []Trial
	for s, ok := g.next(nil, exhaustive); ok; s, ok = g.next(trials, exhaustive) {
		trial := Trial{Setting: s, Probe: Probe{Throughput: throughput(s), Within: true}}
		if trial.Throughput == 0 {
			trial.Discarded = errDiffers
		}
		trials = append(trials, trial)
	}
	return g, trials
}

func TestSearchClimbsToThePeakOfALargeGrid(t *testing.T) {
	for _, peak := range []Setting{{openVINO, 4, 4, 8, time.Millisecond}, {onnxRuntime, 16, 1, 1, 0}, {openVINO, 1, 16, 32, 5 * time.Millisecond}} {
		off := func(a, b int) float64 { return math.Abs(math.Log2(float64(a) / float64(b))) }
		g, trials := search(t, false, func(s Setting) float64 {
			loss := off(s.Instances, peak.Instances) + 2*off(s.Instances*s.Threads, 16) + off(s.Batch, peak.Batch) + ms((s.Delay-peak.Delay).Abs())/10
			if s.Backend != peak.Backend {
				loss += 3
			}
			return 100 - loss
		})
		if best := ranked(trials)[0].Setting; best != peak || len(trials) > len(g.settings)/3 {
			t.Errorf("found %v in %d of %d trials, want %v", best, len(trials), len(g.settings), peak)
		}
	}
}

func TestSearchGivesUpOnARuntimeThatNeverWorksUnlessExhaustive(t *testing.T) {
	onlyONNX := func(s Setting) float64 { return map[string]float64{onnxRuntime: 1}[s.Backend] }
	if _, trials := search(t, false, onlyONNX); len(trials)-len(ranked(trials)) != 2 {
		t.Errorf("%d trials were discarded, want 2", len(trials)-len(ranked(trials)))
	}
	if g, trials := search(t, true, onlyONNX); len(trials) != len(g.settings) {
		t.Errorf("tried %d of %d", len(trials), len(g.settings))
	}
}

func TestFindConcurrency(t *testing.T) {
	for _, c := range []struct {
		first, limit int
		want         []int
	}{{16, 0, []int{16}}, {16, 500, []int{16}}, {16, 55, []int{16, 5}}, {2, 55, []int{2, 5}}, {16, 5, []int{16, 1}}} {
		limit := time.Duration(c.limit)
		var got []int
		_, err := findConcurrency(c.first, 16, limit, func(n int) (Probe, error) {
			got = append(got, n)
			return Probe{Latency: time.Duration(10 * n), Within: limit == 0 || time.Duration(10*n) <= limit}, nil
		})
		if err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%+v: probed %v, %v", c, got, err)
		}
	}
}

func TestChoice(t *testing.T) {
	trial := func(instances int, throughput float64, within bool) Trial {
		s := Setting{}
		if instances > 0 {
			s = Setting{Backend: onnxRuntime, Instances: instances, Batch: 1}
		}
		return Trial{Setting: s, Probe: Probe{Throughput: throughput, Within: within}}
	}
	baseline := trial(0, 100, true)
	for name, c := range map[string]struct {
		trials, finals []Trial
		want           int
	}{
		"the fastest within the limit": {[]Trial{baseline, trial(1, 300, false), trial(2, 120, true)}, nil, 2},
		"a gain that could be noise":   {[]Trial{baseline, trial(1, 101, true)}, nil, 0},
		"a baseline beyond the limit":  {[]Trial{trial(0, 100, false), trial(1, 50, true)}, nil, 1},
		"a lucky first measurement":    {[]Trial{baseline, trial(1, 150, true), trial(2, 120, true)}, []Trial{trial(1, 110, true), trial(2, 120, true), baseline}, 2},
	} {
		r := Result{Trials: c.trials, Finals: c.finals, model: onnxModel(t)}
		if r.choose(); r.Best.Instances != c.want {
			t.Errorf("%s: chose %v", name, r.Best.Setting)
		}
	}
}

func TestCompareOutputs(t *testing.T) {
	floats := func(values ...float32) []protocol.Tensor {
		return []protocol.Tensor{protocol.NewTensor("y", protocol.FP32, protocol.Shape{int64(len(values))}, values)}
	}
	one := func(dataType protocol.DataType, bits uint16) []protocol.Tensor {
		return []protocol.Tensor{protocol.NewTensor("y", dataType, protocol.Shape{1}, []uint16{bits})}
	}
	nan, inf := float32(math.NaN()), float32(math.Inf(1))
	for name, c := range map[string]struct {
		got, want []protocol.Tensor
		same      bool
	}{
		"rounding":                       {floats(640.1, 0.5001, nan, inf), floats(640, 0.5, nan, inf), true},
		"a score beside a large value":   {floats(640, 0.51), floats(640, 0.5), false},
		"NaN for a number":               {floats(nan), floats(1), false},
		"a number for infinity":          {floats(1), floats(inf), false},
		"another shape":                  {floats(1, 1), floats(1), false},
		"a missing output":               {nil, floats(1), false},
		"the next FP16":                  {one(protocol.FP16, 0x3c01), one(protocol.FP16, 0x3c00), true},
		"the next BF16, which is coarse": {one(protocol.BF16, 0x3f81), one(protocol.BF16, 0x3f80), false},
		"the next integer":               {one(protocol.Uint16, 60001), one(protocol.Uint16, 60000), false},
	} {
		if err := compareOutputs(c.got, c.want, 1e-3); errors.Is(err, errDiffers) == c.same {
			t.Errorf("%s: %v", name, err)
		}
	}
}
