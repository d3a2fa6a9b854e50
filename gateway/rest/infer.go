package rest

import (
	"io"
	"net"
	"strconv"

	"github.com/gofiber/fiber/v2"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
	"github.com/neso/neso/protocol/slab"
)

func (s *server) infer(c *fiber.Ctx) error {
	if !c.Context().IsPost() {
		return fiber.ErrMethodNotAllowed
	}
	req := &protocol.Request{Model: param(c, "model"), Version: param(c, "version")}
	defer req.Release()
	if err := s.decode(c, req); err != nil {
		return err
	}
	ctx := watch(c.Context().Conn())
	defer ctx.stop()
	resp, err := s.Service.InferOnce(ctx, req)
	if err != nil {
		return err
	}
	return respond(c, req, resp)
}

func (s *server) decode(c *fiber.Ctx, req *protocol.Request) error {
	body, size, err := s.body(c)
	if err != nil {
		return err
	}
	jsonSize := size
	if header := c.Get(httpbody.LengthHeader); header != "" {
		if jsonSize, err = strconv.Atoi(header); err != nil || jsonSize < 0 || jsonSize > size {
			return protocol.InvalidArgument.Errorf("header %s must be from 0 to the body's %d bytes, got '%s'", httpbody.LengthHeader, size, header)
		}
	}
	text, err := httpbody.Read(body, jsonSize, s.Pool)
	if err != nil {
		return err
	}
	defer text.Release()
	return httpbody.DecodeRequest(httpbody.Source{JSON: text.Data, Rest: body, RestSize: size - jsonSize, Pool: s.Pool}, req)
}

// respond writes resp and releases it.
func respond(c *fiber.Ctx, req *protocol.Request, resp *protocol.Response) error {
	out := c.Response()
	body, err := httpbody.EncodeResponse(out.SwapBody(nil)[:0], req, resp)
	if err != nil {
		resp.Release()
		return err
	}
	blobSize := body.BlobSize()
	if len(body.Blobs) == 0 {
		out.Header.SetContentType(fiber.MIMEApplicationJSON)
	} else {
		out.Header.SetContentType(fiber.MIMEOctetStream)
		out.Header.Set(httpbody.LengthHeader, strconv.Itoa(len(body.JSON)))
	}
	if blobSize >= slab.Threshold {
		out.SetBodyStream(&tensorStream{append(net.Buffers{body.JSON}, body.Blobs...), resp}, len(body.JSON)+blobSize)
		return nil
	}
	for _, blob := range body.Blobs {
		body.JSON = append(body.JSON, blob...)
	}
	out.SwapBody(body.JSON)
	resp.Release()
	return nil
}

// A tensorStream is written from the tensors' own memory, after the handler has returned.
type tensorStream struct {
	net.Buffers
	resp *protocol.Response
}

var _ io.WriterTo = (*tensorStream)(nil)

// Close is called by fasthttp whether or not the body was written.
func (s *tensorStream) Close() error {
	s.resp.Release()
	return nil
}
