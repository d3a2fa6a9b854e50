// Package rest serves the protocol over HTTP. Inference and generation have handlers
// of their own; every other route is a method of the gRPC service, through grpc-gateway.
package rest

import (
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/neso/neso/gateway/guard"
	"github.com/neso/neso/gateway/rpc"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
)

const (
	maxHeader   = 16 << 10 // bytes in a request's line and headers
	idleTimeout = time.Hour
)

// Options configure the HTTP server.
type Options struct {
	Address string
	TLS     *tls.Config // nil for none
	guard.HeaderRules
	// MaxBody bounds a request's body in bytes, both as sent and once decompressed.
	MaxBody int
	// Timeout is how long a client may take to send a request, or to read a response or an event.
	Timeout time.Duration
}

// A Server serves an rpc.Service over HTTP.
type Server struct {
	app     *fiber.App
	service *rpc.Service
	options Options
	site    guard.Site
}

// NewServer returns a server that is ready to Serve.
func NewServer(service *rpc.Service, o Options) (*Server, error) {
	s := &Server{service: service, options: o, site: service.Guard.Site(o.Address)}
	s.app = fiber.New(fiber.Config{
		DisableStartupMessage:        true,
		DisableDefaultDate:           true,
		DisableDefaultContentType:    true,
		DisablePreParseMultipartForm: true,
		CaseSensitive:                true,
		StreamRequestBody:            true, // so that tensors are read straight into slabs; Server.body enforces MaxBody
		ReadBufferSize:               maxHeader,
		ReadTimeout:                  o.Timeout,
		WriteTimeout:                 o.Timeout,
		IdleTimeout:                  idleTimeout,
		ErrorHandler:                 writeError,
	})
	s.app.Server().CloseOnShutdown = true
	s.app.Server().Logger = quiet{}
	s.app.Use(s.screen)
	for _, route := range []struct {
		verb   string
		handle func(*fiber.Ctx, *call) error
	}{{"infer", s.infer}, {"generate", s.generate}, {"generate_stream", s.generateStream}} {
		s.app.All("/v2/models/:model/"+route.verb, s.inference(route.handle))
		s.app.All("/v2/models/:model/versions/:version/"+route.verb, s.inference(route.handle))
	}
	methods, err := s.methods()
	s.app.Use(methods)
	return s, err
}

// quiet drops fasthttp's reports of clients' faults, which would quote their requests.
type quiet struct{}

func (quiet) Printf(string, ...any) {}

// Serve serves the connections of a socket.Listener until Drain.
func (s *Server) Serve(listener net.Listener) error {
	if s.options.TLS != nil {
		listener = tls.NewListener(listener, s.options.TLS)
	}
	return s.app.Listener(listener)
}

// Drain stops the server once its requests in flight are answered.
func (s *Server) Drain() { _ = s.app.Shutdown() } // its only error is from closing the listener

// screen turns away strangers' web pages and callers with no key, and answers for CORS.
func (s *Server) screen(c *fiber.Ctx) error {
	origin := c.Get(fiber.HeaderOrigin)
	cors, err := s.site.Check(c.Get(fiber.HeaderHost), origin)
	if err != nil {
		return err
	}
	if cors {
		c.Set(fiber.HeaderAccessControlAllowOrigin, origin)
		c.Set(fiber.HeaderAccessControlExposeHeaders, httpbody.LengthHeader)
		c.Vary(fiber.HeaderOrigin)
		if c.Context().IsOptions() {
			c.Set(fiber.HeaderAccessControlAllowMethods, "GET, POST")
			c.Set(fiber.HeaderAccessControlAllowHeaders, c.Get(fiber.HeaderAccessControlRequestHeaders))
			c.Set(fiber.HeaderAccessControlMaxAge, "600")
			return c.SendStatus(fiber.StatusNoContent)
		}
	}
	if keys := s.service.Guard.Keys; len(keys) > 0 && c.Path() != "/v2/health/live" && c.Path() != "/v2/health/ready" {
		if err := keys.Check(headers(c)); err != nil {
			c.Set(fiber.HeaderWWWAuthenticate, "Bearer")
			return err
		}
	}
	return c.Next()
}

func headers(c *fiber.Ctx) guard.Headers { return func(name string) string { return c.Get(name) } }

func writeError(c *fiber.Ctx, err error) error {
	c.Response().Header.SetContentType(fiber.MIMEApplicationJSON)
	c.Status(statusOf(err)).Response().SetBody(appendError(nil, err))
	discardBody(c)
	return nil
}

func statusOf(err error) int {
	if e, ok := errors.AsType[*fiber.Error](err); ok {
		return e.Code
	}
	if e, ok := errors.AsType[*guard.Refusal](err); ok {
		return e.HTTPStatus
	}
	return protocol.KindOf(err).HTTPStatus()
}

func appendError(b []byte, err error) []byte {
	return append(httpbody.AppendString(append(b, `{"error":`...), strings.ToValidUTF8(err.Error(), "\uFFFD")), '}')
}

// param returns a path parameter that outlives the request's buffer.
func param(c *fiber.Ctx, key string) string {
	value := c.Params(key)
	if unescaped, err := url.PathUnescape(value); err == nil {
		value = unescaped
	}
	return strings.Clone(value)
}
