// Package protocoltest draws requests and responses for the codecs' property tests.
package protocoltest

import (
	"cmp"
	"flag"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

// Check tests a property with a fixed seed, or the one in RAPID_SEED. The property gets
// a pool, and must release all that it takes from it.
func Check(t *testing.T, property func(*rapid.T, *slab.Pool)) {
	if err := flag.Set("rapid.seed", cmp.Or(os.Getenv("RAPID_SEED"), "1")); err != nil {
		t.Fatal(err)
	}
	pool := Pool(t)
	rapid.Check(t, func(t *rapid.T) {
		before := pool.InUse()
		if property(t, pool); pool.InUse() != before {
			t.Fatalf("%d bytes of slabs were not released", pool.InUse()-before)
		}
	})
}

// Pool returns a small pool.
func Pool(t testing.TB) *slab.Pool {
	pool, err := slab.NewPool(64 << 20)
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

var (
	name   = rapid.StringN(1, 8, -1)
	key    = rapid.Map(rapid.StringN(0, 8, -1), func(s string) string { return "k" + s })
	scalar = rapid.OneOf(rapid.Bool().AsAny(), rapid.Int64().AsAny(), rapid.Uint64Min(1<<63).AsAny(), rapid.Float64().AsAny(), rapid.String().AsAny())
	params = rapid.MapOfN(key, scalar, 0, 3)
	region = rapid.Custom(func(t *rapid.T) *protocol.Region {
		if rapid.IntRange(0, 4).Draw(t, "in a region") < 4 {
			return nil
		}
		return &protocol.Region{Name: name.Draw(t, "region"), Offset: rapid.Int64Min(0).Draw(t, "offset"), Size: rapid.Int64Min(0).Draw(t, "size")}
	})
)

// Tensors draws tensors with distinct names, some large enough for slabs. With text, it draws only what JSON carries exactly.
func Tensors(t *rapid.T, text bool) []protocol.Tensor {
	return rapid.SliceOfNDistinct(rapid.Custom(func(t *rapid.T) protocol.Tensor { return tensor(t, text) }), 0, 3,
		func(t protocol.Tensor) string { return t.Name }).Draw(t, "tensors")
}

func tensor(t *rapid.T, text bool) protocol.Tensor {
	types := "BOOL UINT8 UINT16 UINT32 UINT64 INT8 INT16 INT32 INT64 FP32 FP64 BYTES"
	element := rapid.Map(rapid.String(), func(s string) []byte { return []byte(s) })
	if !text {
		types, element = types+" FP16 BF16", rapid.SliceOf(rapid.Byte())
	}
	out := protocol.Tensor{
		Name:   name.Draw(t, "name"),
		Type:   protocol.ParseDataType(rapid.SampledFrom(strings.Fields(types)).Draw(t, "type")),
		Shape:  rapid.SliceOfN(rapid.Int64Range(0, 3), 0, 3).Draw(t, "shape"),
		Region: region.Draw(t, "region"),
	}
	if out.Type != protocol.Bytes && rapid.IntRange(0, 9).Draw(t, "large") == 9 {
		out.Shape = protocol.Shape{int64(slab.Threshold/out.Type.Size() + 1)}
	}
	if out.Region != nil {
		return out
	}
	count, _ := out.Shape.Count()
	if out.Type == protocol.Bytes {
		for range count {
			out.Data = protocol.AppendElement(out.Data, element.Draw(t, "element"))
		}
		return out
	}
	random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "contents"), 0))
	out.Data = make([]byte, count*out.Type.Size())
	for i := range out.Data {
		switch out.Data[i] = byte(random.Uint32()); {
		case out.Type == protocol.Bool:
			out.Data[i] &= 1
		case text && (out.Type == protocol.FP32 || out.Type == protocol.FP64) && (i+1)%out.Type.Size() == 0:
			out.Data[i] &^= 1 // JSON has just one NaN, so the exponent must not be all ones
		}
	}
	return out
}

// Request draws a request that has no model.
func Request(t *rapid.T, text bool) *protocol.Request {
	return &protocol.Request{
		ID: rapid.String().Draw(t, "id"), Inputs: Tensors(t, text), Params: params.Draw(t, "params"),
		Outputs: rapid.SliceOfN(rapid.Custom(func(t *rapid.T) protocol.Output {
			return protocol.Output{Name: name.Draw(t, "name"), Classes: rapid.IntRange(0, 5).Draw(t, "classes"), Region: region.Draw(t, "region")}
		}), 0, 3).Draw(t, "outputs"),
		Sequence: protocol.Sequence{
			ID:    rapid.OneOf(rapid.Just[any](nil), name.AsAny(), rapid.Uint64Min(1).AsAny()).Draw(t, "sequence"),
			Start: rapid.Bool().Draw(t, "start"), End: rapid.Bool().Draw(t, "end"),
		},
		Priority:   rapid.Uint64().Draw(t, "priority"),
		Timeout:    protocol.Microseconds(rapid.Uint64().Draw(t, "timeout")),
		EmptyFinal: rapid.Bool().Draw(t, "empty final"),
	}
}

// Response draws a response.
func Response(t *rapid.T, text bool) *protocol.Response {
	return &protocol.Response{
		Model: name.Draw(t, "model"), Version: name.Draw(t, "version"), ID: rapid.String().Draw(t, "id"),
		Outputs: Tensors(t, text), Params: params.Draw(t, "params"),
	}
}

// DescribeRequest writes out all that both transports carry of a request, so that two can be compared.
func DescribeRequest(r *protocol.Request) string {
	text := fmt.Sprintf("%q %q %q %#v %d %d %t %s", r.Model, r.Version, r.ID, r.Sequence, r.Priority, r.Timeout, r.EmptyFinal, describe(r.Params, r.Inputs))
	for _, in := range r.Inputs {
		text += fmt.Sprintf("\ninput in %v", in.Region)
	}
	for _, out := range r.Outputs {
		text += fmt.Sprintf("\noutput %q %d %v", out.Name, out.Classes, out.Region)
	}
	return text
}

// DescribeResponse is DescribeRequest for a response.
func DescribeResponse(r *protocol.Response) string {
	return fmt.Sprintf("%q %q %q %v %s", r.Model, r.Version, r.ID, r.Err, describe(r.Params, r.Outputs))
}

func describe(params protocol.Params, tensors []protocol.Tensor) string {
	typed := map[string]string{}
	for key, value := range params {
		typed[key] = fmt.Sprintf("%T %[1]v", value)
	}
	text := fmt.Sprintf("%q", typed)
	for _, t := range tensors {
		text += fmt.Sprintf("\ntensor %q %v %v %x", t.Name, t.Type, t.Shape, t.Data)
	}
	return text
}
