package nut

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
)

var errMalformed = errors.New("malformed NUT stream")

// A Reader reads what ffmpeg writes. It trusts the pipe, and skips checksums.
type Reader struct {
	Stream
	in       *bufio.Reader
	codes    [256]frameCode
	elisions [][]byte
	ptsBits  uint64
	pts      int64
}

// A frameCode gives the defaults for a frame that starts with its byte.
type frameCode struct {
	flags, sizeMul, sizeLSB, reserved, elision uint64
	ptsDelta                                   int64
}

// NewReader reads the headers. It returns io.EOF if there is nothing at all.
func NewReader(in io.Reader) (*Reader, error) {
	r := &Reader{in: bufio.NewReaderSize(in, 512), elisions: [][]byte{nil}}
	id := make([]byte, len(fileID))
	if _, err := io.ReadFull(r.in, id); err != nil {
		return nil, err
	}
	if string(id) != fileID {
		return nil, errMalformed
	}
	return r, r.packets()
}

// Read fills frame, which must have the size of the next frame, and returns its timestamp, or io.EOF.
func (r *Reader) Read(frame []byte) (pts int64, err error) {
	if err := r.packets(); err != nil {
		return 0, err
	}
	p := parser{r: r.in}
	code := r.codes[p.byte()]
	flags, size := code.flags, code.sizeLSB
	optional := func(flag, fallback uint64) uint64 {
		if flags&flag != 0 {
			return p.unsigned()
		}
		return fallback
	}
	flags ^= optional(flagCoded, 0)
	optional(flagStreamID, 0)
	switch coded, span := int64(optional(flagCodedPTS, 0)), int64(1)<<r.ptsBits; {
	case flags&flagCodedPTS == 0:
		r.pts += code.ptsDelta
	case coded >= span:
		r.pts = coded - span
	default: // the low bits of the timestamp nearest to the last
		base := r.pts - (span-1)/2
		r.pts = (coded-base)&(span-1) + base
	}
	size += code.sizeMul * optional(flagSizeMSB, 0)
	optional(flagMatchTime, 0)
	elision := optional(flagHeaderIdx, code.elision)
	for n := optional(flagReserved, code.reserved); n > 0 && p.err == nil; n-- {
		p.unsigned()
	}
	if flags&flagChecksum != 0 {
		p.bytes(4)
	}
	if p.err != nil || flags&flagInvalid != 0 || size != uint64(len(frame)) || elision >= uint64(len(r.elisions)) {
		return 0, cmp.Or(p.err, errMalformed)
	}
	if size <= smallPacket {
		frame = frame[copy(frame, r.elisions[elision]):]
	}
	_, err = io.ReadFull(r.in, frame)
	return r.pts, unexpected(err)
}

// packets reads up to the next frame.
func (r *Reader) packets() error {
	for {
		if next, err := r.in.Peek(1); err != nil || next[0] != 'N' {
			return err
		}
		head := parser{r: r.in}
		code, size := head.bytes(8), head.unsigned()
		if size > smallPacket {
			head.bytes(4)
		}
		body := head.bytes(size)
		if head.err != nil {
			return head.err
		}
		p := &parser{r: bytes.NewReader(body[:max(0, len(body)-4)])}
		switch binary.BigEndian.Uint64(code) {
		case mainCode:
			r.mainHeader(p)
		case streamCode:
			r.streamHeader(p)
		case syncCode:
			r.pts = int64(p.unsigned())
		case infoCode:
			if _, value, ok := bytes.Cut(body, []byte(rateKey)); ok && len(value) > 2 {
				text := (&parser{r: bytes.NewReader(value[1:])}).string()
				_, _ = fmt.Sscanf(string(text), "%d/%d", &r.Rate.Num, &r.Rate.Den) // it is only a hint
			}
		}
		if p.err != nil {
			return p.err
		}
	}
}

func (r *Reader) mainHeader(p *parser) {
	version, streams, _, timeBases := p.unsigned(), p.unsigned(), p.unsigned(), p.unsigned()
	if r.TimeBase = (Ratio{p.unsigned(), p.unsigned()}); version != 3 || streams != 1 || timeBases != 1 {
		p.err = errMalformed
	}
	// Each entry describes a run of codes, and inherits some fields that it leaves out.
	code := frameCode{sizeMul: 1}
	for i := 0; i < len(r.codes) && p.err == nil; {
		code.flags = p.unsigned()
		fields := p.unsigned()
		field := func(index, fallback uint64) uint64 {
			if index < fields {
				return p.unsigned()
			}
			return fallback
		}
		if fields > 0 {
			code.ptsDelta = p.signed()
		}
		code.sizeMul = field(1, code.sizeMul)
		field(2, 0)
		code.sizeLSB, code.reserved = field(3, 0), field(4, 0)
		count := field(5, code.sizeMul-code.sizeLSB)
		field(6, 0)
		if code.elision = field(7, code.elision); fields > 8 || count == 0 {
			p.err = errMalformed
		}
		for next := code; count > 0 && i < len(r.codes); i++ {
			if i != 'N' {
				r.codes[i] = next
				next.sizeLSB++
				count--
			}
		}
	}
	r.elisions = r.elisions[:1]
	for n := p.unsigned(); n > 0 && p.err == nil; n-- {
		r.elisions = append(r.elisions, p.string())
	}
}

func (r *Reader) streamHeader(p *parser) {
	_, _, r.FourCC = p.unsigned(), p.unsigned(), string(p.string()) // after its id and class
	_, r.ptsBits = p.unsigned(), p.unsigned()                       // after its time base
	_, _, _, _ = p.unsigned(), p.unsigned(), p.unsigned(), p.string()
	r.Size.X, r.Size.Y = int(p.unsigned()), int(p.unsigned())
	r.Aspect = Ratio{p.unsigned(), p.unsigned()}
}

// A parser reads NUT's primitives and keeps the first error.
type parser struct {
	r interface {
		io.Reader
		io.ByteReader
	}
	err error
}

func (p *parser) byte() byte {
	b, err := p.r.ReadByte()
	p.err = cmp.Or(p.err, unexpected(err))
	return b
}

func (p *parser) unsigned() (n uint64) {
	for more := true; more && p.err == nil; {
		b := p.byte()
		n, more = n<<7|uint64(b&0x7F), b&0x80 != 0
	}
	return n
}

func (p *parser) signed() int64 {
	n := p.unsigned() + 1
	if n&1 != 0 {
		return -int64(n >> 1)
	}
	return int64(n >> 1)
}

func (p *parser) bytes(n uint64) []byte {
	const limit = 64 << 20 // above the index of a week of video
	if n > limit {
		p.err = errMalformed
	}
	if p.err != nil {
		return nil
	}
	b := make([]byte, n)
	_, err := io.ReadFull(p.r, b)
	p.err = unexpected(err)
	return b
}

func (p *parser) string() []byte { return p.bytes(p.unsigned()) }

func unexpected(err error) error {
	if errors.Is(err, io.EOF) {
		return io.ErrUnexpectedEOF
	}
	return err
}
