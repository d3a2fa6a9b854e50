package schedule

import (
	"fmt"
	"os"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// maxConstant bounds a tensor that a config describes, in elements.
const maxConstant = 1 << 30

// OneRow returns the shape of one request's tensor with the given dims, each free one set to 1.
func OneRow(c *pb.ModelConfig, dims []int64) (shape protocol.Shape) {
	if c.MaxBatchSize > 0 {
		shape = append(shape, 1)
	}
	for _, dim := range dims {
		if dim < 0 {
			dim = 1
		}
		shape = append(shape, dim)
	}
	return shape
}

// Constant returns a tensor that a config describes: the start of a file in dir or, without one, zeros.
func Constant(name string, dataType pb.DataType, shape protocol.Shape, dir, file string) (t protocol.Tensor, err error) {
	if count, ok := shape.Count(); !ok || count > maxConstant || !protocol.DataType(dataType).Valid() {
		return t, fmt.Errorf("'%s' needs a data_type, and dims of at most %d elements", name, maxConstant)
	}
	t = zeros(name, protocol.DataType(dataType), shape)
	if file == "" {
		return t, nil
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return t, err
	}
	defer root.Close()
	data, err := root.ReadFile(file)
	if err != nil {
		return t, err
	}
	if t.Type != protocol.Bytes {
		data = data[:min(len(data), len(t.Data))]
	}
	t.Data = data
	if err := t.CheckData(); err != nil {
		return t, fmt.Errorf("file '%s' for '%s': %w", file, name, err)
	}
	return t, nil
}

func zeros(name string, dataType protocol.DataType, shape protocol.Shape) protocol.Tensor {
	count, _ := shape.Count()
	size := dataType.Size()
	if dataType == protocol.Bytes {
		size = 4 // the length of an empty element
	}
	return protocol.NewTensor(name, dataType, shape, make([]byte, count*size))
}
