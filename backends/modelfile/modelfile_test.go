package modelfile

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

func field(number protowire.Number, parts ...string) string {
	return string(protowire.AppendString(protowire.AppendTag(nil, number, protowire.BytesType), strings.Join(parts, "")))
}

func number(field protowire.Number, n int64) string {
	return string(protowire.AppendVarint(protowire.AppendTag(nil, field, protowire.VarintType), uint64(n)))
}

// value is an FP32 input or output of an ONNX graph.
func value(kind protowire.Number, name string, dims ...int64) string {
	var shape []string
	for _, dim := range dims {
		shape = append(shape, field(shapeDim, number(dimValue, dim)))
	}
	return field(kind, field(valueName, name), field(valueType, field(typeTensor, number(tensorElement, 1), field(tensorShape, shape...))))
}

func external(location string) string {
	return field(graphInitializer, field(tensorName, "w"), field(tensorExternalData, field(entryKey, "location"), field(entryValue, location)))
}

var (
	batchable = field(modelGraph, value(graphInput, "x", -1, 3), value(graphInput, "w", 3), external("w.bin"), value(graphOutput, "y", -1))
	fixed     = field(modelGraph, value(graphInput, "x", 1, 3), value(graphOutput, "y", 1, 2))
	scalar    = field(modelGraph, value(graphInput, "x"), value(graphOutput, "y", 2))
)

const ir = `<net><layers>
<layer id="0" name="p" type="Parameter"><output><port id="0" precision="U8" names="x,pixels"><dim>-1</dim><dim>1..9</dim></port></output></layer>
<layer id="1" name="r" type="Result"/></layers><edges><edge from-layer="0" from-port="0" to-layer="1"/></edges></net>`

func read(t *testing.T, name, contents string) (*Signature, error) {
	t.Helper()
	path := filepath.Join(t.TempDir(), name)
	if err := os.WriteFile(path, []byte(contents), 0o666); err != nil {
		t.Fatal(err)
	}
	return Read(path)
}

func TestCompleteAndCheck(t *testing.T) {
	for _, row := range []struct{ name, file, config, want string }{
		{"m.onnx", batchable, ``, `max_batch_size: 4 input { name: "x" data_type: TYPE_FP32 dims: [3] } output { name: "y" data_type: TYPE_FP32 dims: [1] reshape { } } dynamic_batching { }`},
		{"m.onnx", batchable, `input { name: "x" dims: [-1, 3] }`, `input { name: "x" data_type: TYPE_FP32 dims: [-1, 3] } output { name: "y" data_type: TYPE_FP32 dims: [-1] }`},
		{"m.onnx", fixed, ``, `input { name: "x" data_type: TYPE_FP32 dims: [1, 3] } output { name: "y" data_type: TYPE_FP32 dims: [1, 2] }`},
		{"m.onnx", fixed, `max_batch_size: 8`, `cannot take batches of up to 8`},
		{"m.onnx", fixed, `input { name: "x" dims: 3 }`, `write dims: [1,3]`},
		{"m.onnx", fixed, `output { name: "Y" }`, `did you mean 'y'?`},
		{"m.onnx", scalar, `input { name: "x" dims: 1 reshape {} }`, `input { name: "x" data_type: TYPE_FP32 dims: [1] reshape { } }`},
		{"m.onnx", scalar, `input { name: "x" dims: 1 }`, `'x' is a scalar in the model`},
		{"m.xml", ir, `input { name: "x" }`, `max_batch_size: 4 input { name: "x" data_type: TYPE_UINT8 dims: [-1] } output { name: "pixels"`},
	} {
		s, err := read(t, row.name, row.file)
		c := &pb.ModelConfig{}
		if err != nil || prototext.Unmarshal([]byte(row.config), c) != nil {
			t.Fatal(row.config, err)
		}
		s.Complete(c)
		got := strings.ReplaceAll(config.Format(c), "\n", " ")
		if err := s.Check(c); err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, row.want) {
			t.Errorf("%s:\ngot  %s\nwant %s", row.config, got, row.want)
		}
	}
}

func TestABatchSizeOfZeroSurvivesASecondCompletion(t *testing.T) {
	s, err := read(t, "m.onnx", batchable)
	if err != nil || !slices.Equal(s.Companions, []string{"w.bin"}) {
		t.Fatal(s, err)
	}
	c := &pb.ModelConfig{}
	s.CompleteWith(c, 0)
	if s.Complete(c); c.MaxBatchSize != 0 || c.SchedulingChoice != nil {
		t.Error(c)
	}
}

func TestBadFilesAreNamed(t *testing.T) {
	for _, row := range [][3]string{
		{"m.onnx", "", "is empty"},
		{"m.onnx", fixed[:len(fixed)-3], "not a whole ONNX model"},
		{"m.onnx", "version https://git-lfs.github.com/spec/v1\n", "not a whole ONNX model"},
		{"m.onnx", field(modelGraph, external("../w.bin"), value(graphOutput, "y")), "outside its folder"},
		{"m.xml", ir[:100], "not a whole OpenVINO model"},
		{"m.xml", "<html/>", "no outputs"},
	} {
		if _, err := read(t, row[0], row[1]); err == nil || !strings.Contains(err.Error(), row[2]) || !strings.Contains(err.Error(), row[0]) {
			t.Errorf("got %v, want %q", err, row[2])
		}
	}
}

func TestAFileThatShrinksIsAnError(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "m.onnx"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	data, err := unix.Mmap(int(file.Fd()), 0, 100, unix.PROT_READ, unix.MAP_PRIVATE)
	if err != nil {
		t.Fatal(err)
	}
	defer unix.Munmap(data) //nolint:errcheck // it was mapped just above
	if _, err := parseMapped(data); err == nil || !strings.Contains(err.Error(), "changed") {
		t.Error(err)
	}
}

// Whatever is read can be completed, and then lacks no input.
func fuzzRead(f *testing.F, name string, seeds ...string) {
	for _, seed := range seeds {
		f.Add(seed, int8(0))
	}
	f.Fuzz(func(t *testing.T, contents string, maxBatch int8) {
		s, err := read(t, name, contents)
		if err != nil {
			return
		}
		c := &pb.ModelConfig{MaxBatchSize: int32(maxBatch)}
		s.Complete(c)
		_ = s.Check(c) // it must only not panic
		for _, p := range s.Inputs {
			if !p.Optional && !slices.ContainsFunc(c.Input, func(in *pb.ModelInput) bool { return in.Name == p.Name }) {
				t.Errorf("input %q is missing from %v", p.Name, c)
			}
		}
	})
}

func FuzzONNX(f *testing.F) { fuzzRead(f, "m.onnx", batchable, fixed, scalar) }

func FuzzOpenVINO(f *testing.F) { fuzzRead(f, "m.xml", ir) }
