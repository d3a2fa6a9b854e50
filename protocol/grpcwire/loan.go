package grpcwire

import (
	"runtime"

	"google.golang.org/grpc/mem"

	"github.com/neso/neso/protocol/slab"
)

// A receipt poses as the pool of an empty buffer at the end of a message, to learn when that is written.
type receipt func()

// nothing has the capacity below which gRPC would not return it to its pool.
var nothing = make([]byte, 0, copyBelow)

func (receipt) Get(int) *[]byte { panic("grpcwire: a receipt is not a pool") }

func (r receipt) Put(*[]byte) { r() }

// A loan holds a slab while gRPC writes from it. It is its own receipt.
type loan struct {
	receipt
	slab.Buffer
	cleanup runtime.Cleanup
}

func lend(b slab.Buffer) mem.Buffer {
	if b.Slab == nil {
		return mem.SliceBuffer(b.Data)
	}
	l := &loan{Buffer: b.Retain()}
	// gRPC drops queued buffers without freeing them when a connection breaks.
	l.cleanup = runtime.AddCleanup(l, func(b slab.Buffer) { b.Release() }, b)
	return mem.NewBuffer(&l.Data, l)
}

func (l *loan) Put(*[]byte) {
	l.cleanup.Stop()
	l.Release()
}
