package workload

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
	"github.com/neso/neso/tests/harness"
)

var model = &Model{Name: "m", MaxBatch: 4,
	Inputs:  []Port{{Name: "ids", Type: protocol.Int64, Shape: protocol.Shape{-1}}, {Name: "text", Type: protocol.Bytes, Shape: protocol.Shape{1}, Optional: true}},
	Outputs: []Port{{Name: "out", Type: protocol.Uint8, Shape: protocol.Shape{-1, -1}}},
}

// show writes each stream's requests as "name[shape]=values", with validation data after "->".
func show(data *Data) string {
	var b []byte
	for _, stream := range data.Streams {
		for _, step := range stream {
			for _, t := range step.Request.Inputs {
				b, _ = httpbody.AppendElements(fmt.Appendf(b, "%s%v=", t.Name, t.Shape), &t)
				b = append(b, ' ')
			}
			for _, t := range step.Expected {
				b = fmt.Appendf(b, "-> %v ", t.Data)
			}
			b = append(b, "| "...)
		}
		b = append(b, '/')
	}
	return string(b)
}

func loadText(t *testing.T, m *Model, o Options, text string) (*Data, error) {
	return Load(m, o, filepath.Join(harness.Files(t, map[string]string{"in.json": text}), "in.json"))
}

var files = []struct {
	text  string
	batch int
	want  string
}{
	{`{"data":[{"ids":[9007199254740993,2]}]}`, 1, `ids[1,2]=9007199254740993,2 | /`}, // without the optional input
	{"\uFEFF{\r\n\"data\": [ {\"ids\": 5, \"text\": [\"é\"]} ]\r\n}\r\n", 1, `ids[1,1]=5 text[1,1]="é" | /`},
	{`{"data":[{"ids":{"b64":"BwAAAAAAAAA="},"text":{"content":{"b64":"AQAAAHg="},"shape":[1]}}]}`, 1, `ids[1,1]=7 text[1,1]="x" | /`},
	{`{"data":[{"ids":{"content":[1,2],"shape":[2.0]}}],"validation_data":[{"out":{"content":[[3],[4]],"shape":[2,1]}}]}`, 2, `ids[2,2]=1,2,1,2 -> [3 4 3 4] | /`},
	{`{"data":[[{"ids":[1]},{"ids":[2]}],[{"ids":[3]}]]}`, 2, `ids[2,1]=1,2 | ids[2,1]=3,1 | ids[2,1]=2,3 | /`},

	{"{\"data\":[\n{\"ids\":[1],}]}", 1, "in.json, line 2: invalid character"},
	{`{"data":[{"ids":["1"]}]}`, 1, "an element is not of the type INT64"},
	{`[1]`, 1, `in.json: expected {"data"`},
	{`{"data":[{"ids":[1]},{"text":["a"]}]}`, 1, `in.json, data[1]: input "ids" is missing`},
	{`{"data":[[{"ids":[1]},{"ids":[1.5]}]]}`, 1, `in.json, data[0][1]: "ids": `},
	{`{"data":[{"ids":{"content":[1],"shape":[1,1]}}]}`, 1, "the shape [1,1] does not fit"},
	{`{"data":[{"ids":{"b64":"AQID"}}]}`, 1, "expected 0 bytes"},
	{`{"data":[{"ids":[1]},{"ids":[1,2]}]}`, 2, "cannot share a batch"},
	{`{"data":[{"ids":[1]}],"validation_data":[{},{}]}`, 1, "has 1 entries, but its validation_data has 2"},
	{`{"data":[{"ids":[1]}],"validation_data":[{"typo":[1]}]}`, 1, `"typo" is not among the model's outputs, ["out"]`},
	{`{"data":[{"ids":[1]}]}`, 5, "more than the max_batch_size"},
}

func TestDataFiles(t *testing.T) {
	for _, c := range files {
		data, err := loadText(t, model, Options{Batch: c.batch}, c.text)
		if err == nil && show(data) != c.want {
			t.Errorf("%s gives %s, want %s", c.text, show(data), c.want)
		} else if err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s fails with %q, want %s", c.text, err, c.want)
		}
	}
}

func TestSequenceModelsKeepTheirStreams(t *testing.T) {
	m := *model
	m.Sequences = true
	data, err := loadText(t, &m, Options{}, `{"data":[[{"ids":[1]},{"ids":[2]}],[{"ids":[3]}]]}`)
	if want := "ids[1,1]=1 | ids[1,1]=2 | /ids[1,1]=3 | /"; err != nil || show(data) != want {
		t.Errorf("got %v, %v", data, err)
	}
}

func TestFolder(t *testing.T) {
	data, err := Load(model, Options{}, harness.Files(t, map[string]string{"ids": "\r\x00\x00\x00\x00\x00\x00\x00", "text": "hello\r\n", "out": "\x01"}))
	if want := `ids[1,1]=13 text[1,1]="hello" -> [1] | /`; err != nil || show(data) != want {
		t.Fatalf("got %v, %v", data, err)
	}
	out := func(b byte) []protocol.Tensor {
		return []protocol.Tensor{protocol.NewTensor("out", protocol.Uint8, nil, []byte{b})}
	}
	if step := data.Step(0); step.Check(out(1)) != nil || !errors.Is(step.Check(out(2)), ErrMismatch) || step.Check(nil) == nil {
		t.Error("Check does not tell right from wrong")
	}
}

func TestShapes(t *testing.T) {
	one := func(maxBatch int, shape ...int64) *Model {
		return &Model{Name: "m", MaxBatch: maxBatch, Inputs: []Port{{Name: "images", Type: protocol.Uint8, Shape: shape}}}
	}
	for _, c := range []struct {
		model      *Model
		flag, want string
	}{
		{one(8, 3, -1), "images:3,5", "[1,3,5]"},
		{one(8, 3, -1), "IMAGE:3,5", `--shape names "IMAGE", but the only input of model "m" is "images"; applying it to that.[1,3,5]`},
		{one(0, -1, 3, -1), "images:3,5", "[1,3,5]"},
		{one(0, 1, 3, 4), "images:3,5", "ignoring --shape [3,5].[1,3,4]"},
		{one(8, 3, -1), "images:4,5", "does not fit"},
		{one(8, -1, -1), "images:99999,99999", "more than 2 GiB"},
		{model, "IMAGE:3", `the inputs of model "m" are ["ids" "text"]`},
	} {
		name, shape, err := ParseShape(c.flag)
		if err != nil {
			t.Fatal(err)
		}
		got := ""
		data, err := Generate(c.model, Options{Shapes: map[string]protocol.Shape{name: shape}, Warn: func(format string, args ...any) { got = fmt.Sprintf(format, args...) }})
		if err == nil {
			got += data.Request(0).Inputs[0].Shape.String()
		}
		if got = fmt.Sprint(got, err); !strings.Contains(got, c.want) {
			t.Errorf("--shape %s gives %s, want %s", c.flag, got, c.want)
		}
	}
}

func TestGeneratedValuesAreValidAndVaried(t *testing.T) {
	unit := func(data []byte) bool { return all(data, func(v float32) bool { return v >= 0 && v < 1 }) }
	for dataType, valid := range map[protocol.DataType]func([]byte) bool{
		protocol.FP32:  unit,
		protocol.FP64:  func(b []byte) bool { return all(b, func(v float64) bool { return v >= 0 && v < 1 }) },
		protocol.FP16:  func(b []byte) bool { return all(b, func(v uint16) bool { return v < 0x3c00 }) },
		protocol.BF16:  func(b []byte) bool { return all(b, func(v uint16) bool { return v < 0x3f80 }) },
		protocol.Bool:  func(b []byte) bool { return all(b, func(v uint8) bool { return v <= 1 }) },
		protocol.Int64: func(b []byte) bool { return all(b, func(v uint64) bool { return v <= 1 }) },
		protocol.Bytes: func(b []byte) bool { return len(b) == 2*100*(4+128) },
	} {
		m := &Model{MaxBatch: 2, Inputs: []Port{{Name: "x", Type: dataType, Shape: protocol.Shape{100}}}}
		random, _ := Generate(m, Options{Batch: 2})
		zero, _ := Generate(m, Options{Batch: 2, Zero: true})
		if x := random.Request(0).Inputs[0]; x.CheckData() != nil || !valid(x.Data) || reflect.DeepEqual(random, zero) {
			t.Errorf("%v: %v", dataType, x.Data)
		}
	}
}

func all[T protocol.Number](data []byte, valid func(T) bool) bool {
	return !slices.ContainsFunc(protocol.View[T](data), func(v T) bool { return !valid(v) })
}

func FuzzDataFile(f *testing.F) {
	for _, c := range files {
		f.Add([]byte(c.text), uint8(c.batch))
	}
	f.Fuzz(func(t *testing.T, text []byte, batch uint8) {
		r := &reader{Options: Options{Batch: int(batch % 5)}, outputs: model.Outputs, ignored: map[string]bool{}}
		r.inputs, _ = r.Options.inputs(model)
		if r.json("in.json", text) != nil {
			return
		}
		if data, err := r.finish(model); err == nil {
			for _, step := range data.Streams[0] {
				for _, input := range step.Request.Inputs {
					if err := input.CheckData(); err != nil {
						t.Error(err)
					}
				}
			}
		}
	})
}
