package rpc

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/protocoltest"
	"github.com/neso/neso/protocol/slab"
)

func classes(t protocol.Tensor, k int, labels ...string) (list []string) {
	if err := classify(&t, k, false, labels); err != nil {
		return []string{err.Error()}
	}
	for element := range protocol.Elements(t.Data) {
		list = append(list, string(element))
	}
	return list
}

func TestClassesAreTheHeadOfAStableSort(t *testing.T) {
	protocoltest.Check(t, func(t *rapid.T, _ *slab.Pool) {
		scores, k := rapid.SliceOfN(rapid.Int8Range(-9, 9), 0, 200).Draw(t, "scores"), rapid.IntRange(1, 20).Draw(t, "k")
		order := make([]int, len(scores))
		for i := range order {
			order[i] = i
		}
		slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(scores[b], scores[a]) })
		var want []string
		for _, class := range order[:min(k, len(order))] {
			want = append(want, fmt.Sprintf("%d:%d", scores[class], class))
		}
		if got := classes(protocol.NewTensor("", protocol.Int8, protocol.Shape{int64(len(scores))}, scores), k); !slices.Equal(got, want) {
			t.Fatalf("got %q, want %q", got, want)
		}
	})
}

func TestNaNRanksLastAndLabelsMayRunOut(t *testing.T) {
	scores := protocol.NewTensor("", protocol.FP64, protocol.Shape{4}, []float64{math.NaN(), math.Inf(-1), 0.25, math.Inf(1)})
	if got, want := classes(scores, 9, "a", "", "c"), []string{"inf:3", "0.250000:2:c", "-inf:1", "nan:0:a"}; !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
	if got := classes(protocol.Tensor{Type: protocol.Bytes}, 1); !slices.Equal(got, []string{"class result not available for output due to unsupported type 'BYTES'"}) {
		t.Errorf("got %q", got)
	}
}
