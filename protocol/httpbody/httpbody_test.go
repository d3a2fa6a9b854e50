package httpbody

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/protocol/protocoltest"
	"github.com/neso/neso/protocol/slab"
)

func source(body Body, pool *slab.Pool) Source {
	rest := slices.Concat(body.Blobs...)
	return Source{JSON: body.JSON, Rest: bytes.NewReader(rest), RestSize: len(rest), Pool: pool}
}

func TestRequestsSurviveTheRoundTrip(t *testing.T) {
	protocoltest.Check(t, func(t *rapid.T, pool *slab.Pool) {
		binary := rapid.Bool().Draw(t, "binary")
		sent := protocoltest.Request(t, !binary)
		body, err := EncodeRequest(nil, sent, binary)
		if err != nil || !json.Valid(body.JSON) {
			t.Fatalf("%v: %s", err, body.JSON)
		}
		var got protocol.Request
		defer got.Release()
		if err := DecodeRequest(source(body, pool), &got); err != nil {
			t.Fatal(err)
		}
		if got, want := protocoltest.DescribeRequest(&got), protocoltest.DescribeRequest(sent); got != want {
			t.Fatalf("got %s\nwant %s", got, want)
		}
	})
}

func TestResponsesSurviveTheRoundTrip(t *testing.T) {
	protocoltest.Check(t, func(t *rapid.T, pool *slab.Pool) {
		req := &protocol.Request{BinaryOutputs: rapid.Bool().Draw(t, "binary")}
		sent := protocoltest.Response(t, !req.BinaryOutputs)
		body, err := EncodeResponse(nil, req, sent)
		if err != nil || !json.Valid(body.JSON) {
			t.Fatalf("%v: %s", err, body.JSON)
		}
		var got protocol.Response
		defer got.Release()
		if err := DecodeResponse(source(body, pool), &got); err != nil {
			t.Fatal(err)
		}
		if got, want := protocoltest.DescribeResponse(&got), protocoltest.DescribeResponse(sent); got != want {
			t.Fatalf("got %s\nwant %s", got, want)
		}
	})
}

func TestABodyCutShortIsRefusedAndLeaksNothing(t *testing.T) {
	protocoltest.Check(t, func(t *rapid.T, pool *slab.Pool) {
		body, _ := EncodeRequest(nil, protocoltest.Request(t, false), true)
		whole := slices.Concat(body.JSON, slices.Concat(body.Blobs...))
		cut := whole[:rapid.IntRange(0, len(whole)-1).Draw(t, "length")]
		split := min(len(cut), len(body.JSON))
		var got protocol.Request
		defer got.Release()
		if DecodeRequest(Source{JSON: cut[:split], Rest: bytes.NewReader(cut[split:]), RestSize: body.BlobSize(), Pool: pool}, &got) == nil {
			t.Fatalf("accepted %q", cut)
		}
	})
}

func input(datatype, shape, data string) string {
	return fmt.Sprintf(`{"inputs":[{"name":"x","datatype":%q,"shape":%s,"data":%s}]}`, datatype, shape, data)
}

var refusals = map[string]string{ // the body, and what its error says
	input("UINT8", "[1]", "[256]"):                                                                            "256, which is not a valid UINT8",
	input("INT8", "[1]", "[-129]"):                                                                            "-129, which is not a valid INT8",
	input("FP32", "[1000000000000]", "[1]"):                                                                   "expected 1000000000000 elements",
	input("FP32", "[4294967296,4294967296]", "[]"):                                                            "too many elements",
	input("FP32", "["+strings.Repeat("1,", protocol.MaxRank)+"1]", "[1]"):                                     "more than 64 dimensions",
	input("FP32", "[1]", strings.Repeat("[", 101)+"1"+strings.Repeat("]", 101)):                               "nesting depth",
	`{"other":` + strings.Repeat(`{"a":`, 101):                                                                "nesting depth",
	`{"outputs":[` + strings.Repeat("{},", protocol.MaxTensors) + "{}]}":                                      "more than 4096 tensors",
	`{"inputs":[{"name":"x","datatype":"FP32","shape":[1],"parameters":{"binary_data_size":1000000000000}}]}`: "but 0 bytes are left",
}

func TestRefusalsNameTheirCause(t *testing.T) {
	for body, want := range refusals {
		if err := DecodeRequest(Source{JSON: []byte(body)}, &protocol.Request{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s: got %v, want %q", body, err, want)
		}
	}
}

var generateInputs = []*Input{{Name: "text", Datatype: "BYTES", Shape: []int64{-1, 1}}, {Name: "pairs", Datatype: "INT8", Shape: []int64{-1, -1, 2}}}

func TestGenerateFitsValuesToInputs(t *testing.T) {
	for body, want := range map[string]string{
		`{"text":"a"}`:                    "[1,1] 0100000061",
		`{"parameters":{"text":["",""]}}`: "[2,1] 0000000000000000",
		`{"pairs":[1,2,3,4]}`:             "[1,2,2] 01020304",
		`{"pairs":[[1,2],[3,4]]}`:         "[1,2,2] 01020304",
		`{"pairs":[]}`:                    "[1,0,2] ",
	} {
		var req protocol.Request
		if err := DecodeGenerate([]byte(body), generateInputs, nil, &req); err != nil {
			t.Errorf("%s: %v", body, err)
		} else if got := fmt.Sprintf("%v %x", req.Inputs[0].Shape, req.Inputs[0].Data); got != want {
			t.Errorf("%s: got %s, want %s", body, got, want)
		}
	}
}

func TestARawBodyFillsTheOnlyRequiredInput(t *testing.T) {
	model := &pb.ModelConfig{Input: []*pb.ModelInput{
		{Name: "threshold", DataType: pb.DataType_TYPE_FP32, Dims: []int64{1}, Optional: true},
		{Name: "file", DataType: pb.DataType_TYPE_STRING, Dims: []int64{1}},
	}}
	var req protocol.Request
	if err := DecodeRaw(source(Body{Blobs: [][]byte{[]byte("abc")}}, nil), model, &req); err != nil {
		t.Fatal(err)
	}
	if got := req.Inputs[0]; got.Name != "file" || string(got.Data) != "\x03\x00\x00\x00abc" {
		t.Errorf("got %+v", got)
	}
	model.Input[0].Optional = false
	if err := DecodeRaw(Source{}, model, &req); !errors.Is(err, protocol.InvalidArgument) {
		t.Errorf("two required inputs: got %v", err)
	}
}

// Whatever decodes must encode, and decode again to the same request.
func FuzzDecodeRequest(f *testing.F) {
	for body := range refusals {
		f.Add([]byte(body), []byte{})
	}
	f.Add([]byte(input("FP64", "[2,2]", "[[1,NaN],[-Infinity,1e-9]]")), []byte{})
	f.Add([]byte(`{"id":"\u00e9","parameters":{"sequence_id":1,"a":0.5},"inputs":[{"data":["a"],"shape":[1],"datatype":"BYTES","name":"x"},
		{"name":"y","datatype":"INT16","shape":[1],"parameters":{"binary_data_size":2}}],
		"outputs":[{"name":"z","parameters":{"classification":2,"shared_memory_region":"r"}}]}`), []byte{1, 2})
	pool := protocoltest.Pool(f)
	f.Fuzz(func(t *testing.T, text, rest []byte) {
		var first, second protocol.Request
		if DecodeRequest(source(Body{text, [][]byte{rest}}, pool), &first) == nil {
			body, err := EncodeRequest(nil, &first, true)
			if err == nil {
				err = DecodeRequest(source(body, nil), &second)
			}
			if got, want := protocoltest.DescribeRequest(&second), protocoltest.DescribeRequest(&first); err != nil || got != want {
				t.Errorf("%v: got %s\nwant %s", err, got, want)
			}
		}
		if first.Release(); pool.InUse() > 0 {
			t.Error("a slab was not released")
		}
	})
}

func FuzzDecodeResponse(f *testing.F) {
	f.Add([]byte(`{"model_name":"m","parameters":{"a":[1],"b":true},"outputs":[{"name":"x","datatype":"BOOL","shape":[1],"data":[true]},
		{"name":"y","datatype":"INT16","shape":[1],"parameters":{"binary_data_size":2}}]}`), []byte{1, 2})
	f.Fuzz(func(t *testing.T, text, rest []byte) {
		var first, second protocol.Response
		if DecodeResponse(source(Body{text, [][]byte{rest}}, nil), &first) != nil {
			return
		}
		body, err := EncodeResponse(nil, &protocol.Request{BinaryOutputs: true}, &first)
		if err == nil {
			err = DecodeResponse(source(body, nil), &second)
		}
		if got, want := protocoltest.DescribeResponse(&second), protocoltest.DescribeResponse(&first); err != nil || got != want {
			t.Errorf("%v: got %s\nwant %s", err, got, want)
		}
	})
}

// Whatever decodes must fit the model's inputs.
func FuzzDecodeGenerate(f *testing.F) {
	f.Add([]byte(`{"id":"1","text":["a","b"],"top":0.5,"parameters":{"pairs":[[1,2]],"stream":true}}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var req protocol.Request
		if DecodeGenerate(text, generateInputs, nil, &req) != nil {
			return
		}
		for _, got := range req.Inputs {
			in := generateInputs[slices.IndexFunc(generateInputs, func(in *Input) bool { return in.Name == got.Name })]
			if err := got.CheckData(); err != nil || !got.Shape.Matches(in.Shape) {
				t.Errorf("%v: got %+v", err, got)
			}
		}
	})
}

// A raw body that is accepted must be exactly its tensor.
func FuzzDecodeRaw(f *testing.F) {
	f.Add(uint8(protocol.Int16), int64(-1), int64(2), []byte("12345678"))
	f.Add(uint8(protocol.Bytes), int64(1), int64(1), []byte("text"))
	f.Fuzz(func(t *testing.T, kind uint8, rows, columns int64, body []byte) {
		if !protocol.DataType(kind).Valid() || rows == 0 || columns == 0 || min(rows, columns) < -1 {
			return // no such config loads
		}
		var req protocol.Request
		model := &pb.ModelConfig{Input: []*pb.ModelInput{{DataType: pb.DataType(kind), Dims: []int64{rows, columns}}}}
		if DecodeRaw(source(Body{Blobs: [][]byte{body}}, nil), model, &req) != nil {
			return
		}
		in := req.Inputs[0]
		if count, _ := in.Shape.Count(); !in.Shape.Matches(model.Input[0].Dims) || !bytes.HasSuffix(in.Data, body) || count*in.Type.Size() > len(in.Data) {
			t.Errorf("got %s", protocoltest.DescribeRequest(&req))
		}
	})
}

func TestTextThatIsNotUTF8IsRefusedOrKept(t *testing.T) {
	const input = `"inputs":[{"name":"x","datatype":"BYTES","shape":[1],"data":["%s"]}]`
	for body, want := range map[string]string{
		fmt.Sprintf(input, "\xe9"): "\xe9", fmt.Sprintf(input, "\xe9\\n"): "", "\"id\":\"\xe9\"": "", "\"parameters\":{\"\xe9\":1}": "",
	} {
		var req protocol.Request
		err := DecodeRequest(Source{JSON: []byte("{" + body + "}")}, &req)
		if want == "" && (err == nil || !strings.Contains(err.Error(), "UTF-8")) || want != "" && (err != nil || string(req.Inputs[0].Data[4:]) != want) {
			t.Errorf("%q: got %v", body, err)
		}
	}
}
