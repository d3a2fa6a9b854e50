package rest

import (
	"bytes"
	"io"
	"net"
	"strconv"
	"strings"

	"github.com/gofiber/fiber/v2"
	"github.com/valyala/bytebufferpool"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/coding"
	"github.com/neso/neso/protocol/httpbody"
	"github.com/neso/neso/protocol/slab"
)

// respond writes resp and releases it.
func (s *Server) respond(c *fiber.Ctx, call *call, resp *protocol.Response) error {
	out, r := c.Response(), reply{resp: resp, text: bytebufferpool.Get()}
	body, err := httpbody.EncodeResponse(r.text.B, &call.Request, resp)
	if err != nil {
		r.release()
		return err
	}
	r.text.B = body.JSON
	blobSize := body.BlobSize()
	if blobSize == 0 {
		out.Header.SetContentType(fiber.MIMEApplicationJSON)
	} else {
		out.Header.SetContentType(fiber.MIMEOctetStream)
		out.Header.Set(httpbody.LengthHeader, strconv.Itoa(len(body.JSON)))
	}
	switch format, size := accepted(c.Get(fiber.HeaderAcceptEncoding)), len(body.JSON)+blobSize; {
	case format != nil:
		out.Header.SetContentEncoding(format.Name())
		out.SwapBody(compress(format, append(net.Buffers{body.JSON}, body.Blobs...)))
	case size >= slab.Threshold:
		out.SetBodyStream(&replyStream{append(net.Buffers{body.JSON}, body.Blobs...), r, s.service.Guard.Unsent(size)}, size)
		return nil
	default:
		out.SetBody(body.JSON)
		for _, blob := range body.Blobs {
			out.AppendBody(blob)
		}
	}
	r.release()
	return nil
}

// accepted returns the coding that an Accept-Encoding header likes best, the first of equals, or nil for none.
func accepted(header string) (best *coding.Coding) {
	if header == "" {
		return nil
	}
	bestWeight := 0.0
	for choice := range strings.SplitSeq(strings.ToLower(header), ",") {
		name, q, weighted := strings.Cut(choice, ";")
		name, weight := strings.TrimSpace(name), 1.0
		if weighted {
			weight, _ = strconv.ParseFloat(strings.TrimPrefix(strings.TrimSpace(q), "q="), 64) // a malformed weight is 0
		}
		if format := coding.Named(name); weight > bestWeight && (format != nil || name == "identity") {
			best, bestWeight = format, weight
		}
	}
	return best
}

func compress(format *coding.Coding, pieces net.Buffers) []byte {
	var packed bytes.Buffer
	w, _ := format.Compress(&packed) // writing to memory cannot fail
	_, _ = pieces.WriteTo(w)
	_ = w.Close()
	return packed.Bytes()
}

// A reply is the memory that a response's body lies in.
type reply struct {
	resp *protocol.Response
	text *bytebufferpool.ByteBuffer
}

func (r reply) release() {
	r.resp.Release()
	bytebufferpool.Put(r.text)
}

// A replyStream is written from the reply's own memory, after the handler has returned.
type replyStream struct {
	net.Buffers
	reply
	sent func()
}

var _ io.WriterTo = (*replyStream)(nil)

// Close is called by fasthttp whether or not the body was written.
func (s *replyStream) Close() error {
	s.release()
	s.sent()
	return nil
}
