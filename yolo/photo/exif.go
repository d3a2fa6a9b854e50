package photo

import (
	"bytes"
	"encoding/binary"
)

// orientation returns a file's EXIF orientation, from 1 to 8. Without a sound one, it is 1.
func orientation(file []byte) int {
	const tag, entrySize = 0x0112, 12
	tiff := exif(file)
	if len(tiff) < 8 {
		return 1
	}
	var order binary.ByteOrder = binary.BigEndian
	if tiff[0] == 'I' {
		order = binary.LittleEndian
	}
	directory := skip(tiff, int(order.Uint32(tiff[4:])))
	for n, entry := 0, skip(directory, 2); len(entry) >= entrySize && n < int(order.Uint16(directory)); n, entry = n+1, entry[entrySize:] {
		if value := order.Uint16(entry[8:]); order.Uint16(entry) == tag && value >= 1 && value <= 8 {
			return int(value)
		}
	}
	return 1
}

// exif returns the file from the start of its EXIF data, or nil.
func exif(file []byte) []byte {
	if chunk, ok := bytes.CutPrefix(file, []byte("\x89PNG\r\n\x1a\n")); ok {
		for ; len(chunk) >= 8; chunk = skip(chunk, 12+int(binary.BigEndian.Uint32(chunk))) {
			if string(chunk[4:8]) == "eXIf" {
				return chunk[8:]
			}
		}
		return nil
	}
	const app1, scan = 0xE1, 0xDA
	for segment := skip(file, 2); len(segment) >= 4 && segment[1] != scan; segment = skip(segment, 2+int(binary.BigEndian.Uint16(segment[2:]))) {
		if tiff, ok := bytes.CutPrefix(segment[4:], []byte("Exif\x00\x00")); ok && segment[1] == app1 {
			return tiff
		}
	}
	return nil
}

func skip(b []byte, n int) []byte { return b[min(n, len(b)):] }
