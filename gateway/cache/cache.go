// Package cache keeps responses for requests that repeat.
package cache

import (
	"bytes"
	"container/list"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
	"github.com/neso/neso/protocol/slab"
)

// entryCost is the bytes counted for an entry, and for each of its tensors, beside the data.
const entryCost = 256

// A Cache holds the responses used most recently, up to a size, for all models together.
type Cache struct {
	capacity int64

	mu      sync.Mutex
	size    int64
	entries map[Key]*list.Element
	recent  list.List // of *entry, newest first
}

type entry struct {
	key     Key
	size    int64
	outputs []protocol.Tensor
	params  protocol.Params
}

// A Key is 128 bits of hash under random seeds, so collisions cannot be arranged.
type Key [2]uint64

// New returns a cache of at most capacity bytes.
func New(capacity int64) *Cache { return &Cache{capacity: capacity, entries: map[Key]*list.Element{}} }

// A Shelf is one loaded model's share of a cache. Its seeds are its own, so a
// model that is loaded again never sees the old one's responses.
type Shelf struct {
	*Cache
	seeds [2]maphash.Seed
}

// NewShelf returns an empty shelf.
func (c *Cache) NewShelf() *Shelf {
	return &Shelf{c, [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
}

// Key covers all that a response may depend on: inputs with their types and shapes, parameters, and the outputs asked for.
func (s *Shelf) Key(req *protocol.Request) (key Key) {
	description := make([]byte, 0, 256)
	for _, t := range slices.SortedFunc(slices.Values(req.Inputs), func(a, b protocol.Tensor) int { return strings.Compare(a.Name, b.Name) }) {
		description = t.Shape.Append(append(httpbody.AppendString(description, t.Name), byte(t.Type)))
		description = append(description, protocol.BytesOf([]uint64{maphash.Bytes(s.seeds[0], t.Data), maphash.Bytes(s.seeds[1], t.Data)})...)
	}
	for _, name := range slices.Sorted(maps.Keys(req.Params)) {
		description = httpbody.AppendScalar(append(httpbody.AppendString(description, name), ':'), req.Params[name])
	}
	for _, out := range req.Outputs {
		description = strconv.AppendInt(httpbody.AppendString(append(description, ','), out.Name), int64(out.Classes), 10)
	}
	return Key{maphash.Bytes(s.seeds[0], description), maphash.Bytes(s.seeds[1], description)}
}

// Get returns the response for a key, or nil. Its tensors' bytes are shared and must not be changed.
func (c *Cache) Get(key Key) *protocol.Response {
	c.mu.Lock()
	defer c.mu.Unlock()
	element := c.entries[key]
	if element == nil {
		return nil
	}
	c.recent.MoveToFront(element)
	e := element.Value.(*entry)
	return &protocol.Response{Outputs: slices.Clone(e.outputs), Params: maps.Clone(e.params), Final: true}
}

// Put stores a copy of a response, unless it is larger than the whole cache.
func (c *Cache) Put(key Key, resp *protocol.Response) {
	e := &entry{key: key, size: entryCost, outputs: slices.Clone(resp.Outputs), params: maps.Clone(resp.Params)}
	for _, t := range e.outputs {
		e.size += entryCost + int64(len(t.Data))
	}
	if e.size += int64(len(httpbody.AppendParams(nil, maps.All(e.params)))); e.size > c.capacity {
		return
	}
	for i := range e.outputs {
		t := &e.outputs[i]
		t.Shape, t.Buffer = slices.Clone(t.Shape), slab.Buffer{Data: bytes.Clone(t.Data)}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.entries[key] != nil {
		return
	}
	c.entries[key] = c.recent.PushFront(e)
	for c.size += e.size; c.size > c.capacity; {
		oldest := c.recent.Remove(c.recent.Back()).(*entry)
		delete(c.entries, oldest.key)
		c.size -= oldest.size
	}
}
