package rpc

import (
	"cmp"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/neso/neso/protocol"
)

// classify replaces t with its k highest scores, as "score:index[:label]": for each row if it is batched, else for all of it.
func classify(t *protocol.Tensor, k int, batched bool, labels []string) error {
	rank := rankers[t.Type]
	if rank == nil {
		return protocol.InvalidArgument.Errorf("class result not available for output due to unsupported type '%v'", t.Type)
	}
	rows, shape := 1, protocol.Shape{}
	if batched && len(t.Shape) > 0 {
		rows, shape = int(t.Shape[0]), protocol.Shape{t.Shape[0]}
	}
	width := len(t.Data) / max(rows, 1)
	k = min(k, width/t.Type.Size())
	var data []byte
	for row := 0; row < rows && k > 0; row++ {
		rank(t.Data[row*width:][:width], k, func(score string, class int) {
			text := score + ":" + strconv.Itoa(class)
			if class < len(labels) && labels[class] != "" {
				text += ":" + labels[class]
			}
			data = protocol.AppendElement(data, text)
		})
	}
	t.Release()
	shape = append(shape, int64(k))
	t.Type, t.Shape, t.Data = protocol.Bytes, shape, data
	return nil
}

// A ranker yields the k highest scores of one row, highest first.
type ranker func(row []byte, k int, yield func(score string, class int))

var rankers = map[protocol.DataType]ranker{
	protocol.Uint8: top(unsigned[uint8]), protocol.Uint16: top(unsigned[uint16]), protocol.Uint32: top(unsigned[uint32]), protocol.Uint64: top(unsigned[uint64]),
	protocol.Int8: top(signed[int8]), protocol.Int16: top(signed[int16]), protocol.Int32: top(signed[int32]), protocol.Int64: top(signed[int64]),
	protocol.FP32: top(decimal[float32]), protocol.FP64: top(decimal[float64]),
}

// top ranks ties by class, and NaN last. It keeps at most 2k candidates, so a long row takes one pass.
func top[T interface {
	protocol.Number
	cmp.Ordered
}](format func(T) string) ranker {
	return func(row []byte, k int, yield func(string, int)) {
		scores := protocol.View[T](row)
		before := func(a, b int) int { return cmp.Or(cmp.Compare(scores[b], scores[a]), a-b) }
		best := make([]int, 0, min(2*k, len(scores)))
		for class, trimmed := 0, false; class < len(scores); class++ {
			if trimmed && !cmp.Less(scores[best[k-1]], scores[class]) {
				continue
			}
			if best = append(best, class); len(best) == 2*k {
				slices.SortFunc(best, before)
				best, trimmed = best[:k], true
			}
		}
		slices.SortFunc(best, before)
		for _, class := range best[:k] {
			yield(format(scores[class]), class)
		}
	}
}

func unsigned[T uint8 | uint16 | uint32 | uint64](n T) string {
	return strconv.FormatUint(uint64(n), 10)
}

func signed[T int8 | int16 | int32 | int64](n T) string { return strconv.FormatInt(int64(n), 10) }

// decimal writes a score as C's %f does.
func decimal[T float32 | float64](score T) string {
	text := strconv.FormatFloat(float64(score), 'f', 6, 64)
	if f := float64(score); math.IsNaN(f) || math.IsInf(f, 0) {
		return strings.TrimPrefix(strings.ToLower(text), "+")
	}
	return text
}
