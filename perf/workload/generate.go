package workload

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/neso/neso/protocol"
)

// Generate returns one request, the same for one seed, whose values any model should accept:
// floats from 0 to 1, any 8-bit integers, wider integers of 0 or 1 (valid as an ID, an index
// or a mask), and strings of letters and digits.
func Generate(m *Model, o Options) (*Data, error) {
	ports, err := o.inputs(m)
	if err != nil {
		return nil, err
	}
	var step Step
	random, room := rand.New(rand.NewPCG(1+o.Seed, 2)), MaxRequest/max(o.Batch, 1)
	for _, port := range ports {
		count, ok := port.Shape.Count()
		switch {
		case ok:
		case !port.free():
			return nil, errTooLarge
		case port.Optional:
			continue
		default:
			return nil, port.errFreeShape()
		}
		size := cmp.Or(port.Type.Size(), 4+cmp.Or(len(o.StringData), o.StringLength, 128))
		if count > room/size {
			return nil, errTooLarge
		}
		room -= count * size
		data := make([]byte, count*size)
		if port.Type == protocol.Bytes {
			o.fillStrings(data[:0], count, size-4, random)
		} else if !o.Zero {
			fillNumbers(data, port.Type, random)
		}
		step.Request.Inputs = append(step.Request.Inputs, protocol.NewTensor(port.Name, port.Type, port.Shape, data))
	}
	return assemble(m, o, [][]Step{{step}})
}

func (o Options) fillStrings(data []byte, count, length int, random *rand.Rand) {
	const alphabet = "0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"
	text := make([]byte, length)
	for range count {
		for i := copy(text, o.StringData); i < length; i++ {
			if text[i] = '0'; !o.Zero {
				text[i] = alphabet[random.IntN(len(alphabet))]
			}
		}
		data = protocol.AppendElement(data, text)
	}
}

func fillNumbers(data []byte, dataType protocol.DataType, random *rand.Rand) {
	switch dataType {
	case protocol.FP32:
		fill(data, random.Float32)
	case protocol.FP64:
		fill(data, random.Float64)
	case protocol.BF16:
		fill(data, func() uint16 { return uint16(math.Float32bits(random.Float32()) >> 16) })
	case protocol.FP16:
		const eighth, one = 0x3000, 0x3c00
		fill(data, func() uint16 { return uint16(eighth + random.IntN(one-eighth)) })
	case protocol.Uint8, protocol.Int8:
		fill(data, func() uint8 { return uint8(random.Uint32()) })
	default:
		for i := 0; i < len(data); i += dataType.Size() {
			data[i] = byte(random.IntN(2))
		}
	}
}

func fill[T protocol.Number](data []byte, next func() T) {
	values := protocol.View[T](data)
	for i := range values {
		values[i] = next()
	}
}
