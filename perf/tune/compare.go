package tune

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/x448/float16"

	"github.com/neso/neso/protocol"
)

var errDiffers = errors.New("outputs differ from the baseline's")

// compareOutputs holds floats to |got-want| <= tolerance*(1+|want|), and everything else to the byte.
func compareOutputs(got, want []protocol.Tensor, tolerance float64) error {
	for _, w := range want {
		g := protocol.Find(got, w.Name)
		switch {
		case g == nil:
			return fmt.Errorf("%w: '%s' is missing", errDiffers, w.Name)
		case g.Type != w.Type || !slices.Equal(g.Shape, w.Shape):
			return fmt.Errorf("%w: '%s' is %v %v, not %v %v", errDiffers, w.Name, g.Type, g.Shape, w.Type, w.Shape)
		case bytes.Equal(g.Data, w.Data):
			continue
		}
		at := floatAt[w.Type]
		if at == nil || len(g.Data) != len(w.Data) {
			return fmt.Errorf("%w: '%s' has other values", errDiffers, w.Name)
		}
		for i := range len(w.Data) / w.Type.Size() {
			x, y := at(g.Data, i), at(w.Data, i)
			near := x == y || math.IsNaN(x) && math.IsNaN(y) || !math.IsInf(y, 0) && math.Abs(x-y) <= tolerance*(1+math.Abs(y))
			if !near {
				return fmt.Errorf("%w: element %d of '%s' is %.6g, not %.6g", errDiffers, i, w.Name, x, y)
			}
		}
	}
	return nil
}

var floatAt = map[protocol.DataType]func(data []byte, i int) float64{
	protocol.FP64: func(data []byte, i int) float64 { return protocol.View[float64](data)[i] },
	protocol.FP32: func(data []byte, i int) float64 { return float64(protocol.View[float32](data)[i]) },
	protocol.FP16: func(data []byte, i int) float64 { return float64(protocol.View[float16.Float16](data)[i].Float32()) },
	protocol.BF16: func(data []byte, i int) float64 {
		return float64(math.Float32frombits(uint32(protocol.View[uint16](data)[i]) << 16))
	},
}
