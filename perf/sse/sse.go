// Package sse reads a stream of server-sent events.
package sse

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
)

// Read passes on the data of each event, as soon as it is whole. The data lasts until each returns.
// An event longer than limit bytes is an error.
func Read(r io.Reader, limit int, each func(data []byte) error) error {
	var data []byte
	flush := func() (err error) {
		if event := bytes.TrimSpace(data); len(event) > 0 {
			err = each(event)
		}
		data = data[:0]
		return err
	}
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, limit)
	for lines.Scan() {
		if value, ok := bytes.CutPrefix(lines.Bytes(), []byte("data:")); ok {
			if data = append(append(data, value...), '\n'); len(data) > limit {
				return bufio.ErrTooLong
			}
		} else if len(lines.Bytes()) == 0 {
			if err := flush(); err != nil {
				return err
			}
		}
	}
	if err := lines.Err(); err != nil {
		return fmt.Errorf("the stream broke: %w", err)
	}
	return flush()
}
