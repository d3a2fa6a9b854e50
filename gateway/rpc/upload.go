package rpc

import (
	"bufio"
	"cmp"
	"encoding/binary"
	"errors"
	"io"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/status"

	"github.com/neso/neso/gateway/guard"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/coding"
	"github.com/neso/neso/protocol/grpcwire"
)

// smallMessage is the most bytes that may arrive, or wait to be sent, without being counted or timed.
const smallMessage = 32 << 10

// An upload is one message from a client.
type upload struct {
	*call
	last bool // the call may have no other
	free bool // if it is small, it does not count as in flight

	ticket guard.Ticket // for the caller to return, whatever happens
	// refusal is a fault of this message alone: a stream can go on to the next.
	refusal error
	header  [5]byte
	body    grpcwire.Reader
}

// request receives an inference request. One that is refused still has its model and ID.
func (u *upload) request(req *protocol.Request) error {
	err := u.receive(func(r *grpcwire.Reader) error { return grpcwire.Codec{Pool: u.service.Pool}.ReadRequest(r, req) })
	if err == nil && u.refusal == nil {
		u.refusal = u.forward(u.Context(), req)
	}
	return err
}

// receive passes the message to decode as it arrives. An error ends the call; it is io.EOF at the end of a stream.
func (u *upload) receive(decode func(*grpcwire.Reader) error) error {
	if err := u.transport.ReadMessageHeader(u.header[:]); errors.Is(err, io.EOF) && u.last {
		return protocol.InvalidArgument.Errorf("the call has no request message")
	} else if err != nil {
		return err
	}
	size, compressed := int(binary.BigEndian.Uint32(u.header[1:])), u.header[0] != 0
	if size > u.options.MaxMessage {
		return u.errTooLarge()
	}
	u.body = grpcwire.Reader{Source: u.transport, Unread: size}
	defer u.body.Close()
	if size > smallMessage {
		u.body.Source = (*largeUpload)(u)
		defer u.failAfter(u.options.Timeout, "the request did not arrive within --client-timeout").Stop()
	} else {
		_ = u.body.Fill() // finish reports it
		if err := u.finish(); err != nil {
			return err
		}
	}
	if !u.free || compressed || size > smallMessage {
		if u.ticket, u.refusal = u.service.Guard.Admit(); u.refusal == nil && !compressed {
			u.refusal = u.ticket.Hold(size)
		}
	}
	if err := u.read(compressed, decode); err != nil || size <= smallMessage || (u.last && u.refusal != nil) {
		return err
	}
	u.body.Discard(u.body.Remaining())
	return u.finish()
}

// A largeUpload tells the connection how much of the message is still to come.
type largeUpload upload

func (u *largeUpload) Read(n int) (mem.BufferSlice, error) {
	u.link().Expect(u.body.Unread - n)
	return u.transport.Read(n)
}

// finish waits for the end of a unary call, whose client could otherwise fill its window with bytes that nobody counts.
func (u *upload) finish() error {
	if u.body.Err != nil || !u.last {
		return u.body.Err
	}
	if err := u.transport.ReadMessageHeader(u.header[:]); !errors.Is(err, io.EOF) {
		return cmp.Or(err, protocol.InvalidArgument.Errorf("the call has more than one request message"))
	}
	return nil
}

// read decodes the message or, if it has been refused, only its start, which names it.
func (u *upload) read(compressed bool, decode func(*grpcwire.Reader) error) (err error) {
	if !compressed && u.refusal == nil {
		u.refusal = decode(&u.body)
		return nil
	}
	var plain io.Reader = &u.body
	if compressed {
		format := coding.Named(u.transport.RecvCompress())
		if format == nil {
			return protocol.InvalidArgument.Errorf("the message is compressed, but the call names no grpc-encoding")
		}
		if plain, err = format.Decompress(bufio.NewReader(plain)); err != nil {
			return protocol.InvalidArgument.Errorf("read the %s message: %w", format.Name(), err)
		}
	}
	var pieces [][]byte
	if u.refusal == nil {
		var size int
		if pieces, size, u.refusal = u.ticket.Gather(plain, u.options.MaxMessage); size > u.options.MaxMessage {
			return u.errTooLarge()
		}
	}
	if len(pieces) == 0 {
		start, _ := io.ReadAll(io.LimitReader(plain, 1<<10)) // the refusal stands, whatever else is wrong
		pieces = append(pieces, start)
	}
	data := make(mem.BufferSlice, len(pieces))
	for i, piece := range pieces {
		data[i] = mem.SliceBuffer(piece)
	}
	var r grpcwire.Reader
	r.Reset(data)
	u.refusal = cmp.Or(u.refusal, decode(&r))
	return nil
}

func (u *upload) errTooLarge() error {
	return status.Errorf(codes.ResourceExhausted, "the message is larger than the %d bytes that --grpc-max-input-size allows", u.options.MaxMessage)
}
