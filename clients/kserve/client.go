// Package kserve is a client for KServe v2 inference servers, such as Neso and
// Triton. One Client type speaks both HTTP and gRPC.
//
// Every error has a protocol.Kind, to be tested with errors.Is. One that ended
// a call early also matches context.Canceled or context.DeadlineExceeded.
package kserve

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net/url"
	"strings"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol"
)

// ErrNotSent marks the error of a call that cannot have reached the server, and
// so is safe to repeat. After any other error the server may have acted on it.
var ErrNotSent = errors.New("the request was not sent")

// A Client may be used from any number of goroutines.
type Client struct {
	transport transport
}

type transport interface {
	infer(ctx context.Context, req *protocol.Request) (*protocol.Response, Timing, error)
	call(ctx context.Context, m method, in, out proto.Message) error
	stream(ctx context.Context) (*Stream, error)
	Close() error
}

// A method is a call other than inference, by its names on both transports.
type method struct{ grpc, verb, path string }

// Dial returns a client, which connects on first use and again after a failure.
// The address is host:port for gRPC, or a URL whose scheme is grpc, grpcs, http
// or https. An HTTP URL may have a path, which goes before /v2.
func Dial(address string, options ...Option) (*Client, error) {
	var s settings
	for _, option := range options {
		if err := option(&s); err != nil {
			return nil, err
		}
	}
	if !strings.Contains(address, "://") {
		address = "grpc://" + address
	}
	u, err := url.Parse(address)
	switch {
	case err != nil:
		return nil, protocol.InvalidArgument.Errorf("bad server address: %w", errors.Unwrap(err))
	case u.Host == "" || u.User != nil || u.RawQuery != "":
		return nil, protocol.InvalidArgument.Errorf("bad server address %q: expected host:port or a URL such as http://host:8000", u.Redacted())
	case u.Scheme == "https" || u.Scheme == "grpcs":
		s.tls = cmp.Or(s.tls, &tls.Config{})
	}
	switch u.Scheme {
	case "http", "https":
		return &Client{newHTTP(u, s)}, nil
	case "grpc", "grpcs":
		t, err := newGRPC(u, s)
		if err != nil {
			return nil, protocol.InvalidArgument.Errorf("bad server address: %w", err)
		}
		return &Client{t}, nil
	}
	return nil, protocol.InvalidArgument.Errorf("bad server address %q: the scheme must be grpc, grpcs, http or https", address)
}

// Close ends the connections and the calls on them.
func (c *Client) Close() error { return c.transport.Close() }

// Infer runs one request. It does not change req, and once it returns, even on
// cancellation, the caller may overwrite the inputs, or release those in slabs.
func (c *Client) Infer(ctx context.Context, req *protocol.Request) (*protocol.Response, error) {
	resp, _, err := c.transport.infer(ctx, req)
	return resp, err
}

// Timing is the part of a call that the client spent on its own work. Over HTTP
// that is writing the request and reading the response; over gRPC, encoding and decoding them.
type Timing struct {
	Send, Receive time.Duration
}

// InferTimed is Infer, and also says where the time went.
func (c *Client) InferTimed(ctx context.Context, req *protocol.Request) (*protocol.Response, Timing, error) {
	return c.transport.infer(ctx, req)
}

// notSent adds ErrNotSent to an error without changing its text.
type notSent struct{ error }

func (e notSent) Unwrap() []error { return []error{e.error, ErrNotSent} }

// interrupted returns the error for a call whose context has ended, or else err.
func interrupted(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return protocol.Cancelled.Errorf("%w", ctx.Err())
	}
	return err
}
