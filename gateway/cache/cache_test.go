package cache

import (
	"testing"

	"github.com/neso/neso/protocol"
)

func request() *protocol.Request {
	return &protocol.Request{Params: protocol.Params{"k": int64(1)}, Inputs: []protocol.Tensor{
		protocol.NewTensor("A", protocol.Int32, protocol.Shape{2, 1}, []int32{1, 2}),
		protocol.NewTensor("B", protocol.Int32, protocol.Shape{1}, []int32{3}),
	}}
}

func TestKeysDifferExactlyWhenResponsesMay(t *testing.T) {
	cache := New(1 << 20)
	shelf := cache.NewShelf()
	for name, c := range map[string]struct {
		change func(*protocol.Request)
		same   bool
	}{
		"id":             {func(r *protocol.Request) { r.ID, r.Priority = "x", 3 }, true},
		"input order":    {func(r *protocol.Request) { r.Inputs[0], r.Inputs[1] = r.Inputs[1], r.Inputs[0] }, true},
		"data":           {func(r *protocol.Request) { r.Inputs[1].Data[3] = 1 }, false},
		"shape":          {func(r *protocol.Request) { r.Inputs[0].Shape = protocol.Shape{1, 2} }, false},
		"parameter":      {func(r *protocol.Request) { r.Params["k"] = int64(2) }, false},
		"parameter type": {func(r *protocol.Request) { r.Params["k"] = "1" }, false},
		"outputs":        {func(r *protocol.Request) { r.Outputs = []protocol.Output{{Name: "Y"}} }, false},
	} {
		req := request()
		if c.change(req); (shelf.Key(req) == shelf.Key(request())) != c.same {
			t.Errorf("%s: want the same key: %v", name, c.same)
		}
	}
	if shelf.Key(request()) == cache.NewShelf().Key(request()) {
		t.Error("two models share a key")
	}
}

func TestTheLeastRecentlyUsedGivesWay(t *testing.T) {
	cache, data := New(2500+4*entryCost), make([]byte, 1000)
	put := func(n byte) {
		data[0] = n
		cache.Put(Key{uint64(n)}, &protocol.Response{Outputs: []protocol.Tensor{protocol.NewTensor("Y", protocol.Uint8, protocol.Shape{1000}, data)}})
	}
	put(1)
	put(2)
	cache.Get(Key{1})
	put(3)
	if first := cache.Get(Key{1}); first == nil || first.Outputs[0].Data[0] != 1 || cache.Get(Key{2}) != nil || cache.Get(Key{3}) == nil {
		t.Error("want its own copy of 1, and 3, but not 2")
	}
}
