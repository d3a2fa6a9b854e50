// Package nut reads and writes one video stream in NUT, the container that
// carries raw frames with their timestamps over pipes to and from ffmpeg.
package nut

import "image"

// A Stream describes the video.
type Stream struct {
	FourCC   string
	Size     image.Point
	Aspect   Ratio // of a pixel; zero if unknown
	TimeBase Ratio // seconds in one tick of a timestamp
	Rate     Ratio // nominal frames a second; zero if unknown
}

// A Ratio is a fraction.
type Ratio struct{ Num, Den uint64 }

const fileID = "nut/multimedia container\x00"

// Start codes.
const (
	mainCode   = 0x4E4D7A561F5F04AD
	streamCode = 0x4E5311405BF2F9DB
	syncCode   = 0x4E4BE4ADEECA4569
	infoCode   = 0x4E49AB68B596BA78
)

// Frame flags.
const (
	flagKey       = 1
	flagCodedPTS  = 8
	flagStreamID  = 16
	flagSizeMSB   = 32
	flagChecksum  = 64
	flagReserved  = 128
	flagHeaderIdx = 1024
	flagMatchTime = 2048
	flagCoded     = 4096
	flagInvalid   = 8192
)

// smallPacket is the size up to which a packet's header has no checksum, and a frame's start may be elided.
const smallPacket = 4096

const rateKey = "r_frame_rate"
