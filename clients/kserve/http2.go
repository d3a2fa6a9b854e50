package kserve

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
	"google.golang.org/grpc/mem"

	"github.com/neso/neso/protocol/slab"
)

var errRefused = errors.New("the server is not taking calls on this connection")

// HTTP/2's sizes before any settings (RFC 9113), and those that we announce.
const (
	defaultWindow = 65535
	defaultFrame  = 16384
	defaultTable  = 4096
	ourWindow     = math.MaxInt32
	ourFrame      = 1 << 20
)

// An http2Conn is the client's end of an HTTP/2 connection that has one stream at a time.
// It reads only while a call waits, so it needs no goroutine and no lock.
type http2Conn struct {
	*wire
	pool    *slab.Pool
	framer  *http2.Framer
	encoder *hpack.Encoder
	decoder *hpack.Decoder
	block   bytes.Buffer
	scratch [4 << 10]byte

	settled, reusable      bool
	stream                 uint32 // the latest; 0 before the first
	maxFrame, streamWindow int    // the server's settings
	window                 int    // bytes that we may send on the connection
	unreturned             int    // bytes received since we last widened our window
	http2Call
}

// An http2Call is the state of the current stream.
type http2Call struct {
	credit                              int // its window, less streamWindow
	endsWithHeaders, ended              bool
	httpStatus, grpcStatus, grpcMessage string
	ourPrefix, prefix                   [5]byte
	body                                slab.Buffer
	received                            int
}

// Writes to the framer and the encoder go to memory, and so cannot fail.
func (c *http2Conn) greet(w *wire, pool *slab.Pool) error {
	*c = http2Conn{wire: w, pool: pool, reusable: true, maxFrame: defaultFrame, streamWindow: defaultWindow, window: defaultWindow}
	c.framer, c.encoder, c.decoder = http2.NewFramer(&w.out, w.reader), hpack.NewEncoder(&c.block), hpack.NewDecoder(defaultTable, c.header)
	c.framer.SetMaxReadFrameSize(ourFrame)
	c.decoder.SetMaxStringLength(ourFrame)
	w.out.add([]byte(http2.ClientPreface))
	_ = c.framer.WriteSettings(http2.Setting{ID: http2.SettingEnablePush}, http2.Setting{ID: http2.SettingInitialWindowSize, Val: ourWindow}, http2.Setting{ID: http2.SettingMaxFrameSize, Val: ourFrame})
	_ = c.framer.WriteWindowUpdate(0, ourWindow-defaultWindow)
	return c.readUntil(func() bool { return c.settled })
}

// exchange sends one gRPC message and reads to the end of the stream.
func (c *http2Conn) exchange(w *wire, pool *slab.Pool, fields []hpack.HeaderField, message mem.BufferSlice) error {
	if c.wire == nil {
		if err := c.greet(w, pool); err != nil {
			return fmt.Errorf("no gRPC server answers: %w", err)
		}
	}
	c.stream, c.http2Call = (c.stream+1)|1, http2Call{}
	c.reusable = c.reusable && c.stream < math.MaxInt32
	c.block.Reset()
	for _, field := range fields {
		_ = c.encoder.WriteField(field)
	}
	if c.block.Len() > c.maxFrame {
		return fmt.Errorf("the headers are longer than %d bytes", c.maxFrame)
	}
	_ = c.framer.WriteHeaders(http2.HeadersFrameParam{StreamID: c.stream, BlockFragment: c.block.Bytes(), EndHeaders: true})
	if err := c.send(message); err != nil {
		return err
	}
	return c.readUntil(func() bool { return c.ended })
}

// send frames the message, waiting whenever a window is used up.
func (c *http2Conn) send(message mem.BufferSlice) error {
	left, piece := message.Len(), binary.BigEndian.AppendUint32(append(c.ourPrefix[:0], 0), uint32(message.Len()))
	allowed := func() int { return min(c.window, c.streamWindow+c.credit, c.maxFrame) }
	for left += len(piece); left > 0; {
		if err := c.readUntil(func() bool { return c.ended || allowed() > 0 }); err != nil || c.ended {
			c.reusable = false // the stream is left half sent
			return err
		}
		size, flags := min(left, allowed()), http2.Flags(0)
		if left, c.window, c.credit = left-size, c.window-size, c.credit-size; left == 0 {
			flags = http2.FlagDataEndStream
		}
		c.out.copied = binary.BigEndian.AppendUint32(append(c.out.copied, byte(size>>16), byte(size>>8), byte(size), byte(http2.FrameData), byte(flags)), c.stream)
		for size > 0 {
			if len(piece) == 0 {
				piece, message = message[0].ReadOnlyData(), message[1:]
			}
			n := min(size, len(piece))
			c.out.add(piece[:n])
			piece, size = piece[n:], size-n
		}
	}
	return nil
}

// readUntil handles frames until done. After the first it flushes only before it would
// wait, so acknowledgements that come with a response leave with the next request.
func (c *http2Conn) readUntil(done func() bool) error {
	var writeErr error
	for first := true; !done(); first = false {
		if len(c.out.copied) > 0 && (first || c.reader.Buffered() == 0) {
			if _, err := c.flush(); err != nil {
				writeErr, c.reusable = err, false // the server may have said why
			}
		}
		if err := c.readFrame(); err != nil {
			return errors.Join(writeErr, err)
		}
	}
	return nil
}

func (c *http2Conn) readFrame() error {
	header, err := c.framer.ReadFrameHeader()
	if err != nil {
		return err
	}
	if header.Type == http2.FrameData {
		return c.data(header)
	}
	frame, err := c.framer.ReadFrameForHeader(header)
	switch f := frame.(type) {
	case *http2.HeadersFrame:
		c.endsWithHeaders = f.StreamEnded() && f.StreamID == c.stream
		return c.headers(f.HeaderBlockFragment(), f.HeadersEnded())
	case *http2.ContinuationFrame:
		return c.headers(f.HeaderBlockFragment(), f.HeadersEnded())
	case *http2.SettingsFrame:
		if !f.IsAck() {
			c.settled, _ = true, c.framer.WriteSettingsAck()
			return f.ForeachSetting(c.setting)
		}
	case *http2.PingFrame:
		if !f.IsAck() {
			_ = c.framer.WritePing(true, f.Data)
		}
	case *http2.WindowUpdateFrame:
		switch f.StreamID {
		case 0:
			c.window += int(f.Increment)
		case c.stream:
			c.credit += int(f.Increment)
		}
	case *http2.RSTStreamFrame:
		if f.StreamID == c.stream && f.ErrCode == http2.ErrCodeRefusedStream {
			return errRefused
		} else if f.StreamID == c.stream {
			return fmt.Errorf("the server reset the call: %v", f.ErrCode)
		}
	case *http2.GoAwayFrame:
		if c.reusable = false; f.LastStreamID < c.stream {
			return errRefused
		}
	}
	return err
}

func (c *http2Conn) setting(s http2.Setting) error {
	switch s.ID {
	case http2.SettingInitialWindowSize:
		c.streamWindow = int(s.Val)
	case http2.SettingMaxFrameSize:
		c.maxFrame = int(s.Val)
	case http2.SettingHeaderTableSize:
		c.encoder.SetMaxDynamicTableSize(s.Val)
	}
	return s.Valid()
}

func (c *http2Conn) headers(fragment []byte, last bool) error {
	if _, err := c.decoder.Write(fragment); err != nil || !last {
		return err
	}
	// What is not gRPC, such as a proxy's error page, is not worth reading.
	if c.ended = c.endsWithHeaders; c.httpStatus != "200" {
		c.ended, c.reusable = true, false
	}
	return c.decoder.Close()
}

func (c *http2Conn) header(field hpack.HeaderField) {
	switch field.Name {
	case ":status":
		c.httpStatus = field.Value
	case "grpc-status":
		c.grpcStatus = field.Value
	case "grpc-message":
		c.grpcMessage = field.Value
	}
}

// data reads a frame's payload straight into the message, where the framer would buffer it.
func (c *http2Conn) data(header http2.FrameHeader) error {
	size, padding := int(header.Length), 0
	if c.unreturned += size; c.unreturned > ourWindow/2 {
		c.unreturned, _ = 0, c.framer.WriteWindowUpdate(0, uint32(c.unreturned))
	}
	if header.Flags.Has(http2.FlagDataPadded) {
		b, err := c.reader.ReadByte()
		if err != nil {
			return err
		}
		padding = int(b)
		size -= 1 + padding
	}
	if header.StreamID != c.stream || size < 0 {
		return http2.ConnectionError(http2.ErrCodeProtocol)
	}
	if err := c.receive(size); err != nil {
		return err
	}
	c.ended = header.Flags.Has(http2.FlagDataEndStream)
	_, err := c.reader.Discard(padding)
	return err
}

func (c *http2Conn) readInto(b []byte) error {
	n, err := io.ReadFull(c.reader, b)
	c.received += n
	return err
}
