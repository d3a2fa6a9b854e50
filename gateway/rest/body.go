package rest

import (
	"errors"
	"io"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/neso/neso/gateway/guard"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/coding"
	"github.com/neso/neso/protocol/httpbody"
	"github.com/neso/neso/protocol/slab"
)

// body returns the request's body, decompressed, and its size, which is within the limit and held on the ticket.
func (s *Server) body(c *fiber.Ctx, ticket *guard.Ticket) (io.Reader, int, error) {
	stream, size := c.Context().RequestBodyStream(), c.Request().Header.ContentLength()
	if stream == nil {
		return http.NoBody, 0, nil
	}
	if size > s.options.MaxBody {
		return nil, 0, s.errTooLarge()
	}
	name := strings.ToLower(c.Get(fiber.HeaderContentEncoding))
	switch format := coding.Named(name); {
	case format != nil:
		plain, err := format.Decompress(io.LimitReader(stream, int64(s.options.MaxBody)))
		if err != nil {
			return nil, 0, protocol.InvalidArgument.Errorf("read the %s body: %w", name, err)
		}
		return s.gather(plain, ticket)
	case name != "" && name != "identity":
		return nil, 0, protocol.Unsupported.Errorf("the Content-Encoding '%s' is not supported: use gzip or deflate", name)
	case size < 0: // chunked
		return s.gather(stream, ticket)
	}
	return stream, size, ticket.Hold(size)
}

func (s *Server) gather(r io.Reader, ticket *guard.Ticket) (io.Reader, int, error) {
	pieces, size, err := ticket.Gather(r, s.options.MaxBody)
	if size > s.options.MaxBody {
		err = s.errTooLarge()
	}
	return &pieces, size, err
}

func (s *Server) errTooLarge() error {
	return protocol.InvalidArgument.Errorf("the request's body exceeds the maximum allowed value of %d bytes. Use --http-max-input-size to increase the limit", s.options.MaxBody)
}

// wholeBody returns all of body's bytes.
func (s *Server) wholeBody(c *fiber.Ctx, ticket *guard.Ticket) (slab.Buffer, error) {
	stream, size, err := s.body(c, ticket)
	if err != nil {
		return slab.Buffer{}, err
	}
	return httpbody.Read(stream, size, s.service.Pool)
}

const (
	smallBody = 8 << 10 // fasthttp has read this much of a body before it calls a handler
	linger    = 10 * time.Second
)

// discardBody sends the response now and then closes the connection, if some of the request's body may still be on its way.
// It reads and drops that first, or a client that is still writing would see a reset instead of the response.
func discardBody(c *fiber.Ctx) {
	stream, size := c.Context().RequestBodyStream(), c.Request().Header.ContentLength()
	if stream == nil || (size >= 0 && size <= smallBody) {
		return
	}
	if size > 0 {
		if _, err := stream.Read(nil); errors.Is(err, io.EOF) {
			return
		}
	}
	c.Response().SetConnectionClose()
	response := c.Response().String()
	c.Context().HijackSetNoResponse(true)
	c.Context().Hijack(func(conn net.Conn) {
		_ = conn.SetDeadline(time.Now().Add(linger)) // whatever fails here, the connection closes
		_, _ = io.WriteString(conn, response)
		_, _ = io.Copy(io.Discard, conn)
	})
}
