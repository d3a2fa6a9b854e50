package rest

import (
	"context"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofiber/fiber/v2"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
)

func (s *Server) decodeGenerate(c *fiber.Ctx, call *call) error {
	m, err := s.service.Repository.Model(call.Model, call.Version)
	if err != nil {
		return err
	}
	text, err := s.wholeBody(c, &call.ticket)
	if err != nil {
		return err
	}
	defer text.Release()
	if err := httpbody.DecodeGenerate(text.Data, m.Metadata().Inputs, s.service.Pool, &call.Request); err != nil {
		return err
	}
	return s.forward(c, &call.Request)
}

func (s *Server) generate(c *fiber.Ctx, call *call) error {
	if err := s.decodeGenerate(c, call); err != nil {
		return err
	}
	resp, err := protocol.InferOne(call.ctx, s.service, &call.Request)
	if err != nil {
		return err
	}
	defer resp.Release()
	if resp.FlagOnly() {
		return protocol.Internal.Errorf("model '%s' sent no response, and generate needs exactly one", call.Model)
	}
	body, err := httpbody.AppendGenerate(nil, resp)
	c.Response().Header.SetContentType(fiber.MIMEApplicationJSON)
	c.Response().SetBodyRaw(body)
	return err
}

// generateStream sends each response as a server-sent event. The first one decides the status.
func (s *Server) generateStream(c *fiber.Ctx, call *call) error {
	if err := s.decodeGenerate(c, call); err != nil {
		return err
	}
	var queued atomic.Bool
	call.Queued = func() { queued.Store(true) }
	ctx, cancel := context.WithCancel(call.ctx)
	r, w := io.Pipe()
	events := &eventStream{PipeReader: r, call: call, conn: c.Context().Conn(), timeout: s.options.Timeout, cancel: cancel}
	first := make(chan error, 1)
	call.streamed = true
	events.running.Go(func() { s.writeEvents(ctx, &call.Request, w, first) })
	if err := <-first; err != nil {
		if !queued.Load() { // the request was refused, and the model never saw it
			events.Close()
			return err
		}
		c.Status(statusOf(err))
	}
	c.Response().Header.SetContentType("text/event-stream; charset=utf-8")
	c.Set(fiber.HeaderCacheControl, "no-cache")
	c.Response().SetBodyStream(events, -1)
	return nil
}

// writeEvents runs req into w. Before the first write, it sends that event's error, or nil, to first.
func (s *Server) writeEvents(ctx context.Context, req *protocol.Request, w io.WriteCloser, first chan<- error) {
	var once sync.Once
	var event []byte
	write := func(resp *protocol.Response) error {
		defer resp.Release()
		if resp.FlagOnly() {
			return nil
		}
		const prefix = "data: "
		err := resp.Err
		if err == nil {
			event, err = httpbody.AppendGenerate(append(event[:0], prefix...), resp)
		}
		if err != nil {
			event = appendError(append(event[:0], prefix...), err)
		}
		once.Do(func() { first <- err })
		event = append(event, "\n\n"...)
		_, err = w.Write(event)
		return err
	}
	if err := s.service.Infer(ctx, req, write); err != nil {
		_ = write(&protocol.Response{Err: err}) // it fails only if the client has gone
	}
	once.Do(func() { first <- nil })
	w.Close()
}

// An eventStream is the body of a response, read by fasthttp after the handler has returned.
type eventStream struct {
	*io.PipeReader
	call    *call
	conn    net.Conn
	timeout time.Duration
	cancel  context.CancelFunc
	running sync.WaitGroup
}

// Read gives the client a fresh time-out for each piece, so that only its own slowness counts.
func (e *eventStream) Read(p []byte) (int, error) {
	n, err := e.PipeReader.Read(p)
	_ = e.conn.SetWriteDeadline(time.Now().Add(e.timeout)) // on a broken connection, the write fails too
	return n, err
}

// Close is called by fasthttp whether or not the body was written.
func (e *eventStream) Close() error {
	e.cancel()
	e.PipeReader.Close()
	e.running.Wait()
	e.call.end()
	return nil
}
