package kserve

import (
	"context"
	"crypto/tls"
	"time"

	"golang.org/x/net/http/httpguts"
	"google.golang.org/grpc"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/coding"
	"github.com/neso/neso/protocol/slab"
)

const (
	connectTimeout = 10 * time.Second
	maxResponse    = 1<<31 - 1 // bytes
)

// An Option changes how a Client works.
type Option func(*settings) error

type settings struct {
	tls            *tls.Config
	headers        []string // names and values in turn
	timeout        time.Duration
	compression    string
	dedicated      int
	jsonInputs     bool
	constantInputs bool
	pool           *slab.Pool
	dial           []grpc.DialOption
}

// WithTLS secures the connection, whatever the address's scheme. Nil changes nothing.
func WithTLS(config *tls.Config) Option {
	return func(s *settings) error { s.tls = config; return nil }
}

// WithHeader adds an HTTP header, or gRPC metadata, to every call.
func WithHeader(name, value string) Option {
	return func(s *settings) error {
		s.headers = append(s.headers, name, value)
		return checkHeader(name, value)
	}
}

// WithTimeout limits each call, though not a stream. Zero leaves that to the call's context.
func WithTimeout(limit time.Duration) Option {
	return func(s *settings) error { s.timeout = limit; return nil }
}

// WithCompression compresses inference requests with "gzip" or "deflate",
// and invites the server to compress its responses. The empty name is none.
func WithCompression(name string) Option {
	return func(s *settings) error {
		if s.compression = name; name != "" && coding.Named(name) == nil {
			return protocol.InvalidArgument.Errorf("unknown compression %q: expected gzip or deflate", name)
		}
		return nil
	}
}

// WithJSONInputs sends inputs over HTTP as JSON, for a server that lacks the binary
// extension. Outputs come as JSON if their protocol.Output says so, or if the request lists none.
func WithJSONInputs() Option {
	return func(s *settings) error { s.jsonInputs = true; return nil }
}

// WithConstantInputs promises that input bytes never change once sent, which saves gRPC a copy.
func WithConstantInputs() Option {
	return func(s *settings) error { s.constantInputs = true; return nil }
}

// WithDedicatedConnections gives up to n uncompressed gRPC inferences at a time a connection
// each, and multiplexes only the rest. That takes about half the processor time, for more
// sockets. Those connections ignore WithDialOptions and proxies, and answer no pings while idle.
func WithDedicatedConnections(n int) Option {
	return func(s *settings) error { s.dedicated = n; return nil }
}

// WithPool keeps large outputs in a pool, so each response must then be released.
func WithPool(pool *slab.Pool) Option {
	return func(s *settings) error { s.pool = pool; return nil }
}

// WithDialOptions adds to the options of a gRPC connection, as for an interceptor.
func WithDialOptions(options ...grpc.DialOption) Option {
	return func(s *settings) error { s.dial = append(s.dial, options...); return nil }
}

type headersKey struct{}

// ContextWithHeader adds a header to the calls that are made with the returned context.
func ContextWithHeader(ctx context.Context, name, value string) context.Context {
	before, _ := ctx.Value(headersKey{}).([]string)
	return context.WithValue(ctx, headersKey{}, append(before[:len(before):len(before)], name, value))
}

// headersFor returns the names and values, in turn, that a call carries.
func (s *settings) headersFor(ctx context.Context) ([]string, error) {
	added, _ := ctx.Value(headersKey{}).([]string)
	for i := 0; i < len(added); i += 2 {
		if err := checkHeader(added[i], added[i+1]); err != nil {
			return nil, notSent{err}
		}
	}
	return append(s.headers[:len(s.headers):len(s.headers)], added...), nil
}

func checkHeader(name, value string) error {
	if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value) {
		return protocol.InvalidArgument.Errorf("header %q has a character that is not allowed in its name or value", name)
	}
	return nil
}
