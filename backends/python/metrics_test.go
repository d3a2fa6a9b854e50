package python

import (
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/testutil"
)

func TestModelsShareASeriesUntilTheLastOneGoes(t *testing.T) {
	registry := prometheus.NewRegistry()
	var first, second owner
	for _, o := range []*owner{&first, &second} {
		handle, err := o.define(registry, &definition{Name: "vllm:n", Help: "h", Kind: "counter", Labels: map[string]string{"a": "1"}})
		if err == nil {
			_, err = o.apply(&update{handle, "increment", "1.5"})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
	if _, err := second.define(registry, &definition{Name: "vllm:n", Help: "other", Kind: "counter"}); err != nil {
		t.Fatal(err)
	}
	first.dropAll()
	if err := testutil.GatherAndCompare(registry, strings.NewReader("# HELP vllm:n h\n# TYPE vllm:n counter\nvllm:n 0\nvllm:n{a=\"1\"} 3\n")); err != nil {
		t.Error(err)
	}
	second.dropAll()
	if _, err := first.define(registry, &definition{Name: "vllm:n", Kind: "gauge"}); err != nil {
		t.Errorf("the name is still taken: %v", err)
	}
}

func TestAMetricThatWouldBreakThePageIsRefused(t *testing.T) {
	registry, o := prometheus.NewRegistry(), new(owner)
	if _, err := o.define(registry, &definition{Name: "h", Kind: "histogram", Buckets: []float64{1, 1, 2}}); err != nil {
		t.Fatal(err)
	}
	for _, d := range []definition{
		{Name: "h", Kind: "gauge"},
		{Name: "h_count", Kind: "gauge"},
		{Name: "two\nlines", Kind: "gauge"},
		{Name: "nv_inference_count", Kind: "counter"},
		{Name: "g", Kind: "gauge", Labels: map[string]string{"a b": ""}},
		{Name: "g", Kind: "gauge", Labels: map[string]string{"__name__": ""}},
		{Name: "g", Kind: "histogram", Labels: map[string]string{"le": ""}},
		{Name: "g", Kind: "histogram", Buckets: []float64{2, 1}},
	} {
		if _, err := o.define(registry, &d); err == nil {
			t.Errorf("accepted %+v", d)
		}
	}
	if families, err := registry.Gather(); err != nil || len(families) != 1 {
		t.Errorf("gathered %v, %v", families, err)
	}
}
