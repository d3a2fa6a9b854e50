// Package guard decides which requests the server takes, whatever the transport:
// who may call what, which web pages may, and how much may be in flight.
package guard

import (
	"fmt"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/neso/neso/protocol"
)

// Options configure a Guard.
type Options struct {
	// Keys, if there are any, are needed for all but the server's health checks.
	Keys Keys
	// Hosts are the names, beside localhost, by which the server may be called.
	// Origins are the web pages that may call the server. In both, "*" is any.
	Hosts, Origins []string
	// MaxRequests and MaxBytes bound the requests in flight, on all transports together.
	MaxRequests, MaxBytes int64
}

// A Guard may be used from any number of goroutines.
type Guard struct {
	Options
	requests, bytes atomic.Int64
}

// A Refusal is an error about who is calling, for which the protocol has no kind.
type Refusal struct {
	HTTPStatus int
	code       codes.Code
	text       string
}

func refuse(httpStatus int, code codes.Code, format string, args ...any) error {
	return &Refusal{httpStatus, code, fmt.Sprintf(format, args...)}
}

func (r *Refusal) Error() string { return r.text }

// GRPCStatus makes a Refusal a gRPC status error.
func (r *Refusal) GRPCStatus() *status.Status { return status.New(r.code, r.text) }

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

// Return ends the request and empties t, so that a second call does nothing.
func (t *Ticket) Return() {
	if g := t.guard; g != nil {
		g.bytes.Add(-t.bytes)
		g.requests.Add(-1)
	}
	*t = Ticket{}
}
