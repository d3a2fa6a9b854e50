package grpcwire

import (
	"io"

	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol"
)

// pieceSize is how much of a message is taken at a time: little enough to be copied while it is still in the cache.
const pieceSize = 8 * frameSize

// A Source returns exactly the next n bytes of a call, waiting for them if it must.
type Source interface {
	Read(n int) (mem.BufferSlice, error)
}

// A Reader reads one message, which may still be arriving.
type Reader struct {
	Source Source
	Unread int   // bytes of the message that the Source still has
	Err    error // the Source's, which ends the message
	piece  mem.Reader
}

// Reset puts data in the place of what has been taken from the Source. The caller keeps its own reference.
func (r *Reader) Reset(data mem.BufferSlice) { r.piece.Reset(data) }

// Close frees what has been taken and not read.
func (r *Reader) Close() { r.Reset(nil) }

// Remaining returns how many bytes of the message are left.
func (r *Reader) Remaining() int { return r.piece.Remaining() + r.Unread }

// Fill waits for the next piece, unless some of the last is left. At the end it returns io.EOF.
func (r *Reader) Fill() error {
	switch {
	case r.piece.Remaining() > 0:
		return nil
	case r.Err != nil:
		return r.Err
	case r.Unread == 0:
		return io.EOF
	}
	data, err := r.Source.Read(min(r.Unread, pieceSize))
	if err != nil {
		if r.Unread, r.Err = 0, err; err == io.EOF { //nolint:errorlint // as readers return it
			r.Err = io.ErrUnexpectedEOF
		}
		return r.Err
	}
	r.Unread -= data.Len()
	r.Reset(data)
	data.Free()
	return nil
}

func (r *Reader) Read(p []byte) (int, error) {
	if err := r.Fill(); err != nil {
		return 0, err
	}
	return r.piece.Read(p)
}

// ReadByte implements io.ByteReader.
func (r *Reader) ReadByte() (byte, error) {
	if err := r.Fill(); err != nil {
		return 0, err
	}
	return r.piece.ReadByte()
}

// Discard skips up to n bytes.
func (r *Reader) Discard(n int) {
	for n > 0 && r.Fill() == nil {
		skipped, _ := r.piece.Discard(min(n, r.piece.Remaining()))
		n -= skipped
	}
}

// ReadMessage decodes all of r with the protobuf library.
func ReadMessage(r *Reader, m proto.Message) error {
	if err := proto.Unmarshal(readOnto(nil, r, r.Remaining()), m); err != nil && r.Err == nil {
		return protocol.InvalidArgument.Errorf("malformed protobuf message: %w", err)
	}
	return r.Err
}
