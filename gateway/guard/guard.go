// Package guard decides which requests the server takes, whatever the transport:
// who may call what, which web pages may, and how much may be in flight.
package guard

import (
	"fmt"
	"sync/atomic"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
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
