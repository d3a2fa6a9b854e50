package grpcwire

import (
	"sync"

	"google.golang.org/grpc/mem"
)

// frameSize is the most data in one HTTP/2 frame.
const frameSize = 16 << 10

// Frames is a pool for the buffers that gRPC reads frames into. Unlike the
// default one, it does not clear a buffer that is about to be overwritten.
var Frames mem.BufferPool = &framePool{}

type framePool struct{ full sync.Pool }

// A buffer for a much smaller frame comes from the default pool, so that it pins little memory.
func isFull(size int) bool { return size > frameSize/4 && size <= frameSize }

func (p *framePool) Get(size int) *[]byte {
	if !isFull(size) {
		return mem.DefaultBufferPool().Get(size)
	}
	buf, ok := p.full.Get().(*[]byte)
	if !ok {
		buf = new(make([]byte, frameSize))
	}
	*buf = (*buf)[:size]
	return buf
}

func (p *framePool) Put(buf *[]byte) {
	if cap(*buf) == frameSize {
		p.full.Put(buf)
	} else {
		mem.DefaultBufferPool().Put(buf)
	}
}
