package rest

import (
	"context"
	"strconv"
	"strings"

	"github.com/gofiber/fiber/v2"

	"github.com/neso/neso/gateway/guard"
	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
)

// A call is an inference request in flight.
type call struct {
	protocol.Request
	ticket guard.Ticket
	hangup hangup
	ctx    context.Context //nolint:containedctx // the hangup, and perhaps who is calling
	// streamed says that the response is written after the handler returns, and ends the call itself.
	streamed bool
}

func (call *call) end() {
	call.hangup.stop()
	call.Release()
	call.ticket.Return()
}

// inference returns a handler that admits a call and passes it to handle.
func (s *Server) inference(handle func(*fiber.Ctx, *call) error) fiber.Handler {
	return func(c *fiber.Ctx) error {
		if len(s.options.Restricted) > 0 {
			if err := s.options.Restricted.Check(guard.Inference, headers(c)); err != nil {
				return err
			}
		}
		if !c.Context().IsPost() {
			return fiber.ErrMethodNotAllowed
		}
		ticket, err := s.service.Guard.Admit()
		if err != nil {
			return err
		}
		call := &call{Request: protocol.Request{Model: param(c, "model"), Version: param(c, "version")}, ticket: ticket}
		call.hangup.conn, call.ctx = c.Context().Conn(), &call.hangup
		if s.service.Observer.WantsCaller() {
			call.ctx = observe.WithCaller(call.ctx, observe.Caller{
				Protocol: "http", Address: c.Context().RemoteAddr().String(),
				TraceParent: strings.Clone(c.Get("traceparent")), TraceState: strings.Clone(c.Get("tracestate")),
			})
		}
		if err = handle(c, call); !call.streamed {
			call.end()
		}
		return err
	}
}

// forward turns headers into parameters. It reads them as they were sent, since fasthttp changes the case of their names.
func (s *Server) forward(c *fiber.Ctx, req *protocol.Request) error {
	if s.options.Forward == nil {
		return nil
	}
	return s.service.Guard.Forward(s.options.HeaderRules, func(yield func(string, string) bool) {
		for line := range strings.Lines(string(c.Request().Header.RawHeaders())) {
			if name, value, ok := strings.Cut(line, ":"); ok && !yield(name, strings.TrimSpace(value)) {
				return
			}
		}
	}, req)
}

func (s *Server) infer(c *fiber.Ctx, call *call) error {
	if err := s.decode(c, call); err != nil {
		return err
	}
	if err := s.forward(c, &call.Request); err != nil {
		return err
	}
	resp, err := s.service.InferOnce(call.ctx, &call.Request)
	if err != nil {
		return err
	}
	return s.respond(c, call, resp)
}

func (s *Server) decode(c *fiber.Ctx, call *call) error {
	body, size, err := s.body(c, &call.ticket)
	if err != nil {
		return err
	}
	jsonSize, pool := size, s.service.Pool
	if header := c.Get(httpbody.LengthHeader); header != "" {
		if jsonSize, err = strconv.Atoi(header); err != nil || jsonSize < 0 || jsonSize > size {
			return protocol.InvalidArgument.Errorf("header %s must be from 0 to the body's %d bytes, got '%s'", httpbody.LengthHeader, size, header)
		}
		if jsonSize == 0 {
			m, err := s.service.Repository.Model(call.Model, call.Version)
			if err != nil {
				return err
			}
			call.BinaryOutputs = c.Get(fiber.HeaderAccept) != fiber.MIMEApplicationJSON
			return httpbody.DecodeRaw(httpbody.Source{Rest: body, RestSize: size, Pool: pool}, m.Config, &call.Request)
		}
	}
	text, err := httpbody.Read(body, jsonSize, pool)
	if err != nil {
		return err
	}
	defer text.Release()
	return httpbody.DecodeRequest(httpbody.Source{JSON: text.Data, Rest: body, RestSize: size - jsonSize, Pool: pool}, &call.Request)
}
