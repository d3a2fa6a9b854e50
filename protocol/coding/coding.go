// Package coding holds the two compression formats that both transports accept.
// Importing it registers them with gRPC.
package coding

import (
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zlib"
	"google.golang.org/grpc/encoding"
)

// A Coding is a compression format. It implements gRPC's encoding.Compressor.
type Coding struct {
	name      string
	newReader func(io.Reader) (io.ReadCloser, error)
	newWriter func() resetter
	writers   sync.Pool
}

type resetter interface {
	io.WriteCloser
	Reset(io.Writer)
}

// The codings. Both compress at their fastest level, since a client is waiting.
var (
	Gzip = &Coding{
		name:      "gzip",
		newReader: func(r io.Reader) (io.ReadCloser, error) { return gzip.NewReader(r) },
		newWriter: func() resetter { w, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed); return w },
	}
	// Deflate has zlib's wrapper, on HTTP and gRPC alike.
	Deflate = &Coding{
		name:      "deflate",
		newReader: zlib.NewReader,
		newWriter: func() resetter { w, _ := zlib.NewWriterLevel(nil, zlib.BestSpeed); return w },
	}
)

func init() {
	encoding.RegisterCompressor(Gzip)
	encoding.RegisterCompressor(Deflate)
}

// Named returns the coding with the given lower-case name, or nil.
func Named(name string) *Coding {
	switch name {
	case Gzip.name:
		return Gzip
	case Deflate.name:
		return Deflate
	}
	return nil
}

// Name returns the coding's name in headers.
func (c *Coding) Name() string { return c.name }

// Decompress returns a reader of what r holds. The caller must bound how much it reads.
func (c *Coding) Decompress(r io.Reader) (io.Reader, error) { return c.newReader(r) }

// Compress returns a writer that compresses into w, and must be closed once. It cannot fail.
func (c *Coding) Compress(w io.Writer) (io.WriteCloser, error) {
	z, ok := c.writers.Get().(*writer)
	if !ok {
		z = &writer{c.newWriter(), &c.writers}
	}
	z.Reset(w)
	return z, nil
}

type writer struct {
	resetter
	pool *sync.Pool
}

func (w *writer) Close() error {
	defer w.pool.Put(w)
	return w.resetter.Close()
}
