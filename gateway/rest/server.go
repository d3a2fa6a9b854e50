// Package rest serves the protocol over HTTP. Inference has a handler of its
// own; every other route is a method of the gRPC service, through grpc-gateway.
package rest

import (
	"errors"
	"io"
	"net/url"
	"strings"

	"github.com/gofiber/fiber/v2"

	"github.com/neso/neso/gateway/rpc"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
	"github.com/neso/neso/protocol/slab"
)

// Options configure the HTTP server.
type Options struct {
	Service *rpc.Service
	Pool    *slab.Pool
	// MaxBody bounds a request's body, in bytes.
	MaxBody int
}

type server struct{ Options }

// New returns the HTTP server.
func New(options Options) (*fiber.App, error) {
	s := &server{options}
	app := fiber.New(fiber.Config{
		DisableStartupMessage:        true,
		DisableDefaultDate:           true,
		DisableDefaultContentType:    true,
		DisablePreParseMultipartForm: true,
		CaseSensitive:                true,
		StreamRequestBody:            true, // so that tensors are read straight into slabs; the handlers enforce MaxBody
		ReadBufferSize:               16 << 10,
		ErrorHandler:                 writeError,
	})
	app.All("/v2/models/:model/infer", s.infer)
	app.All("/v2/models/:model/versions/:version/infer", s.infer)
	methods, err := s.methods()
	app.Use(methods)
	return app, err
}

func writeError(c *fiber.Ctx, err error) error {
	status := protocol.KindOf(err).HTTPStatus()
	if e, ok := errors.AsType[*fiber.Error](err); ok {
		status = e.Code
	}
	c.Response().Header.SetContentType(fiber.MIMEApplicationJSON)
	return c.Status(status).Send(errorBody(err))
}

func errorBody(err error) []byte {
	return append(httpbody.AppendString([]byte(`{"error":`), strings.ToValidUTF8(err.Error(), "\uFFFD")), '}')
}

// param returns a path parameter that outlives the request's buffer.
func param(c *fiber.Ctx, key string) string {
	value := c.Params(key)
	if unescaped, err := url.PathUnescape(value); err == nil {
		value = unescaped
	}
	return strings.Clone(value)
}

// body returns the request's body and its size, which is within the limit.
func (s *server) body(c *fiber.Ctx) (io.Reader, int, error) {
	stream, size := c.Context().RequestBodyStream(), c.Request().Header.ContentLength()
	if stream == nil {
		return strings.NewReader(""), 0, nil
	}
	if size < 0 { // chunked
		var whole strings.Builder
		if _, err := io.Copy(&whole, io.LimitReader(stream, int64(s.MaxBody)+1)); err != nil {
			return nil, 0, protocol.InvalidArgument.Errorf("read the body: %w", err)
		}
		stream, size = strings.NewReader(whole.String()), whole.Len()
	}
	if size > s.MaxBody {
		c.Context().SetConnectionClose() // the rest of the body is still on its way
		return nil, 0, protocol.InvalidArgument.Errorf("the request's body exceeds the maximum allowed value of %d bytes. Use --http-max-input-size to increase the limit", s.MaxBody)
	}
	return stream, size, nil
}
