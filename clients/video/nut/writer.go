package nut

import (
	"encoding/binary"
	"fmt"
	"io"
	"math/bits"
)

// A Writer writes key frames, each after a sync point and with its whole timestamp.
type Writer struct {
	out     io.Writer
	pending []byte // the headers, until the first frame
}

// NewWriter returns a writer for the stream.
func NewWriter(out io.Writer, s Stream) *Writer {
	const version, streams, maxDistance, timeBases, flags = 3, 1, 65536, 1, flagKey | flagCodedPTS | flagSizeMSB | flagChecksum
	main := numbers(nil, version, streams, maxDistance, timeBases, s.TimeBase.Num, s.TimeBase.Den)
	main = numbers(main, flags, 6, 0, 1, 0, 0, 0, 255, 0) // one run of 255 frame codes, and no elisions
	stream := text(numbers(nil, 0, 0), s.FourCC)
	stream = numbers(stream, 0, 0, 1, 0, 0, 0, uint64(s.Size.X), uint64(s.Size.Y), s.Aspect.Num, s.Aspect.Den, 0)
	headers := packet(packet([]byte(fileID), mainCode, main), streamCode, stream)
	if s.Rate.Den != 0 {
		const isText = 2 // -1, signed
		info := numbers(text(numbers(nil, 1, 0, 0, 0, 1), rateKey), isText)
		headers = packet(headers, infoCode, text(info, fmt.Sprintf("%d/%d", s.Rate.Num, s.Rate.Den)))
	}
	return &Writer{out, headers}
}

// Write writes a frame whose timestamp is not negative.
func (w *Writer) Write(pts int64, frame []byte) error {
	head := packet(w.pending, syncCode, numbers(nil, uint64(pts), 0))
	head = append(head, checksummed(numbers([]byte{0}, uint64(pts)+1, uint64(len(frame))))...)
	w.pending = head[:0]
	if _, err := w.out.Write(head); err != nil {
		return err
	}
	_, err := w.out.Write(frame)
	return err
}

func numbers(b []byte, values ...uint64) []byte {
	for _, n := range values {
		for shift := (bits.Len64(n|1) - 1) / 7 * 7; shift > 0; shift -= 7 {
			b = append(b, byte(n>>shift)|0x80)
		}
		b = append(b, byte(n)&0x7F)
	}
	return b
}

func text(b []byte, s string) []byte { return append(numbers(b, uint64(len(s))), s...) }

// packet appends a packet whose body is smaller than smallPacket.
func packet(b []byte, code uint64, body []byte) []byte {
	return append(numbers(binary.BigEndian.AppendUint64(b, code), uint64(len(body)+4)), checksummed(body)...)
}

// checksummed appends NUT's CRC, which is not reflected like those of hash/crc32.
func checksummed(b []byte) []byte {
	var crc uint32
	for _, c := range b {
		crc ^= uint32(c) << 24
		for range 8 {
			crc = crc<<1 ^ 0x04C11DB7*(crc>>31)
		}
	}
	return binary.BigEndian.AppendUint32(b, crc)
}
