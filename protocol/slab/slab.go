// Package slab keeps large tensors in pooled, reference-counted memory.
//
// A shared pool carves its slabs from one memfd, which worker processes
// inherit and map piece by piece. A slab keeps its place in that file for
// good, so a worker's mapping of it never goes stale.
package slab

import "sync/atomic"

// Threshold is the size from which bytes are worth a slab. Smaller buffers
// live on the Go heap and travel to workers inline.
const Threshold = 32 << 10

// A Slab is one page-aligned block of a Pool.
type Slab struct {
	pool   *Pool
	mem    []byte
	offset int64 // in the pool's file
	refs   atomic.Int32
	sweeps int // that it has sat idle through; guarded by pool.mu
}

// Extent returns where the slab lies in its pool's file.
func (s *Slab) Extent() (offset int64, size int) { return s.offset, len(s.mem) }

// A Buffer is some bytes and one reference to the slab that holds them, if any.
// Whoever owns a Buffer releases it once and does not touch Data afterwards.
type Buffer struct {
	Data []byte
	Slab *Slab // nil for bytes that the garbage collector looks after
}

// Retain returns a second reference to the same bytes.
func (b Buffer) Retain() Buffer {
	if b.Slab != nil && b.Slab.refs.Add(1) <= 1 {
		panic("slab: retained after its last release")
	}
	return b
}

// Slice returns a new reference to b.Data[from:to].
func (b Buffer) Slice(from, to int) Buffer {
	b.Data = b.Data[from:to]
	return b.Retain()
}

// Release gives up the reference and empties b, so that a second call does nothing.
func (b *Buffer) Release() {
	s := b.Slab
	*b = Buffer{}
	if s == nil {
		return
	}
	switch refs := s.refs.Add(-1); {
	case refs == 0:
		s.pool.put(s)
	case refs < 0:
		panic("slab: released more often than retained")
	}
}

// Offset returns where Data starts within its slab.
func (b Buffer) Offset() int { return cap(b.Slab.mem) - cap(b.Data) }

// Whole returns all of the slab's bytes, on the same reference as b.
func (b Buffer) Whole() Buffer { return Buffer{b.Slab.mem, b.Slab} }
