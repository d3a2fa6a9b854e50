package guard

import (
	"bytes"
	"io"
	"net"

	"github.com/neso/neso/protocol"
)

// A Ticket is one request's share of what may be in flight. The zero Ticket is none.
type Ticket struct {
	guard *Guard
	bytes int64
}

// Admit counts a request as in flight until its ticket is returned.
func (g *Guard) Admit() (Ticket, error) {
	if g.requests.Add(1) > g.MaxRequests {
		g.requests.Add(-1)
		return Ticket{}, protocol.Unavailable.Errorf("the server is overloaded: %d requests are in flight, the most that --max-requests-in-flight allows", g.MaxRequests)
	}
	return Ticket{guard: g}, nil
}

// Hold counts more bytes as the request's. A request that is alone may pass the limit, or it could never run.
func (t *Ticket) Hold(bytes int) error {
	g, n := t.guard, int64(bytes)
	if total := g.bytes.Add(n); total > g.MaxBytes && total > t.bytes+n {
		g.bytes.Add(-n)
		return protocol.Unavailable.Errorf("the server is overloaded: %d more bytes would pass the %d that --max-bytes-in-flight allows", n, g.MaxBytes)
	}
	t.bytes += n
	return nil
}

// Gather reads a body of unknown size, holding it as it grows. It stops soon after passing limit.
func (t *Ticket) Gather(r io.Reader, limit int) (pieces net.Buffers, size int, err error) {
	for full := true; full && size <= limit; {
		room := min(max(size, 4<<10), 1<<20)
		if err := t.Hold(room); err != nil {
			return pieces, size, err
		}
		piece := bytes.NewBuffer(make([]byte, 0, room+bytes.MinRead))
		n, err := piece.ReadFrom(io.LimitReader(r, int64(room)))
		if err != nil {
			return pieces, size, protocol.InvalidArgument.Errorf("read the body: %w", err)
		}
		pieces, size, full = append(pieces, piece.Bytes()), size+int(n), int(n) == room
	}
	return pieces, size, nil
}

// Unsent counts a response's bytes as in flight until sent is called, once. They exist
// already, so they are never refused: it is new requests that must wait for a slow reader.
func (g *Guard) Unsent(bytes int) (sent func()) {
	g.bytes.Add(int64(bytes))
	return func() { g.bytes.Add(-int64(bytes)) }
}

// Return ends the request and empties t, so that a second call does nothing.
func (t *Ticket) Return() {
	if g := t.guard; g != nil {
		g.bytes.Add(-t.bytes)
		g.requests.Add(-1)
	}
	*t = Ticket{}
}
