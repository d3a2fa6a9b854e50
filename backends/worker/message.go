// Package worker runs foreign code in child processes, and is the protocol
// that the gateway (the host) speaks with them (the guests).
//
// A guest inherits a stream socket as descriptor 3, the slab pool's file as 4,
// and a second socket as 5, on which the host sends asides: what a guest must
// hear while it is busy. Either side may send at any time. Integers are
// little-endian, and each part marked * is padded to a multiple of 8 bytes:
//
//	message:    u32 size of the rest, u8 kind, u8 flags, u16 tensors, u64 id, u64 arg, u64 meta size, meta*, tensor...
//	tensor:     u32 descriptor size, u32 in slab (0 or 1), u64 data size, descriptor*, then data* or extent
//	descriptor: u8 type, u8 rank, u16 zero, u32 zero, i64 dimension..., name
//	extent:     u64 slab offset in the file, u64 slab size, u64 data offset in the slab
//
// Each slab that the host mentions is one loan, which the guest ends with a
// Release. A guest may mention only slabs that it has on loan.
package worker

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/neso/neso/protocol"
)

// The descriptors that a guest inherits.
const (
	socketFD = 3
	slabFD   = 4
	asideFD  = 5
)

// A Kind says what a message means.
type Kind uint8

// The messages that the host sends. The end of the stream tells the guest to exit.
const (
	// Load is the first message. Meta is JSON that the backend defines.
	Load Kind = 1 + iota
	// Request adds call ID to the next Execute. Meta, unless empty, is a RequestMeta.
	Request
	// Execute runs the Requests sent since the last one as batch ID on instance Arg.
	// Its tensors are spare slabs, offered for the outputs.
	Execute
)

// The asides.
const (
	// Cancel lists, as u64s in Meta, every call in flight that nobody waits for any more.
	// Each still needs its final response. A list with a higher ID replaces it.
	Cancel Kind = 33 + iota
	// Hurry says to hold no response back for a joint write, up to batch ID.
	Hurry
	// Answer answers the Allocate, Infer or Query with that ID, or fails. The last one is Final.
	Answer
	// Probe asks whether the model calls itself ready.
	Probe
)

// The messages that a guest sends.
const (
	// Ready answers Load, or fails. Meta is JSON that the backend defines.
	Ready Kind = 65 + iota
	// Response answers call ID after Arg nanoseconds in the model, or fails.
	// Meta, unless empty, is a JSON object of parameters.
	Response
	// Done says that the instance has finished with batch ID.
	Done
	// Allocate asks for a slab of Arg bytes. The guest picks the ID, as for Infer and Query.
	Allocate
	// Release ends a loan for each u64 slab offset in Meta.
	Release
	// Infer runs another model. Meta is an InferMeta. Arg is 1 to take any number of responses.
	Infer
	// Abandon cancels Infer ID, which still gets its final Answer.
	Abandon
	// Query asks the backend for something. Meta is JSON that it defines, as is the Answer's.
	Query
	// Note is a Query that needs no answer. It takes effect before the next message.
	Note
	// Probed answers Probe ID, and fails unless the model is ready.
	Probed
)

// A message's flags.
const (
	// Final marks a call's last response.
	Final = 1 << iota
	// Failure says that Meta is an error: its protocol.Kind in one byte, then its text.
	Failure
)

// maxMessage bounds what a broken peer can make us allocate; large tensors travel in slabs.
const maxMessage = 256 << 20

// A Message is the unit of the protocol.
type Message struct {
	Kind    Kind
	Flags   uint8
	ID, Arg uint64
	Meta    []byte
	Tensors []Tensor
}

// A Tensor is a tensor on the wire: its data is inline unless it has an Extent.
type Tensor struct {
	protocol.Tensor
	Extent *Extent
}

// An Extent locates bytes in the slab pool's file.
type Extent struct {
	Slab, SlabSize, Offset, Size uint64
}

// Fail turns m into a report of err, unless err is nil.
func (m *Message) Fail(err error) *Message {
	if err != nil {
		m.Flags |= Failure
		m.Meta = append([]byte{byte(protocol.KindOf(err))}, err.Error()...)
		m.Tensors = nil
	}
	return m
}

// Err returns the error that m reports, or nil.
func (m *Message) Err() error {
	if m.Flags&Failure == 0 {
		return nil
	}
	return protocol.Kind(m.Meta[0]).Errorf("%s", m.Meta[1:])
}

var le = binary.LittleEndian

// Append appends m's encoding to b, whose length must be a multiple of 8.
func (m *Message) Append(b []byte) []byte {
	start := len(b)
	b = le.AppendUint16(append(b, 0, 0, 0, 0, byte(m.Kind), m.Flags), uint16(len(m.Tensors)))
	b = pad(append(appendWords(b, m.ID, m.Arg, uint64(len(m.Meta))), m.Meta...))
	for i := range m.Tensors {
		t := &m.Tensors[i]
		head, size := uint64(8+8*len(t.Shape)+len(t.Name)), uint64(len(t.Data))
		if t.Extent != nil {
			head, size = head|1<<32, t.Extent.Size
		}
		b = appendWords(b, head, size, uint64(t.Type)|uint64(len(t.Shape))<<8)
		b = pad(append(append(b, protocol.BytesOf(t.Shape)...), t.Name...))
		if e := t.Extent; e != nil {
			b = appendWords(b, e.Slab, e.SlabSize, e.Offset)
		} else {
			b = pad(append(b, t.Data...))
		}
	}
	le.PutUint32(b[start:], uint32(len(b)-start-4))
	return b
}

func appendWords(b []byte, words ...uint64) []byte {
	for _, word := range words {
		b = le.AppendUint64(b, word)
	}
	return b
}

func pad(b []byte) []byte { return append(b, "\x00\x00\x00\x00\x00\x00\x00"[:-len(b)&7]...) }

var errMalformed = errors.New("malformed worker message")

// Read reads the next message into m. Its inline bytes are freshly allocated.
func (m *Message) Read(r *bufio.Reader) error {
	prefix, err := r.Peek(4)
	if err != nil {
		return err
	}
	size := 4 + int(le.Uint32(prefix))
	if size > maxMessage {
		return fmt.Errorf("%w: %d bytes", errMalformed, size)
	}
	frame := make([]byte, size)
	if _, err := io.ReadFull(r, frame); err != nil {
		return err
	}
	c := cursor{rest: frame}
	head := c.word()
	*m = Message{Kind: Kind(head >> 32), Flags: uint8(head >> 40), ID: c.word(), Arg: c.word(), Tensors: m.Tensors[:0]}
	m.Meta = c.take(c.word())
	for n := head >> 48; n > 0 && !c.short; n-- {
		m.Tensors = append(m.Tensors, c.tensor())
	}
	if c.short || len(c.rest) > 0 || (m.Flags&Failure != 0 && len(m.Meta) == 0) {
		return errMalformed
	}
	return nil
}

// A cursor takes padded parts from a frame, and notes when the frame is too short.
type cursor struct {
	rest  []byte
	short bool
}

func (c *cursor) take(n uint64) []byte {
	if c.short = c.short || n > uint64(len(c.rest)&^7); c.short {
		return nil
	}
	part := c.rest[:n]
	c.rest = c.rest[(n+7)&^7:]
	return part[:n:n]
}

func (c *cursor) word() uint64 {
	if b := c.take(8); b != nil {
		return le.Uint64(b)
	}
	return 0
}

func (c *cursor) tensor() (t Tensor) {
	head, size, kind := c.word(), c.word(), c.word()
	t.Type = protocol.DataType(kind)
	dims := 8 * uint64(uint8(kind>>8))
	t.Shape = protocol.View[int64](c.take(dims))
	t.Name = string(c.take(uint64(uint32(head)) - 8 - dims))
	if head>>32 != 0 {
		t.Extent = &Extent{Slab: c.word(), SlabSize: c.word(), Offset: c.word(), Size: size}
	} else {
		t.Data = c.take(size)
	}
	return t
}
