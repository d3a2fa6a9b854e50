package kserve

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httputil"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/coding"
	"github.com/neso/neso/protocol/httpbody"
)

type httpTransport struct {
	*conns[httpConn]
	settings
	host, prefix string
}

// An httpConn is what the calls on one connection reuse.
type httpConn struct {
	*wire
	json   []byte
	header fasthttp.ResponseHeader
	body   io.LimitedReader
}

func newHTTP(u *url.URL, s settings) *httpTransport {
	return &httpTransport{newConns[httpConn](u, s.tls, s.timeout), s, u.Host, strings.TrimSuffix(u.EscapedPath(), "/")}
}

func (*httpTransport) stream(context.Context) (*Stream, error) {
	return nil, notSent{protocol.Unsupported.Errorf("streaming needs gRPC")}
}

func (t *httpTransport) infer(ctx context.Context, req *protocol.Request) (*protocol.Response, Timing, error) {
	sent := *req
	sent.BinaryOutputs = req.BinaryOutputs || !t.jsonInputs
	resp := &protocol.Response{}
	timing, err := t.exchange(ctx, http.MethodPost, modelPath(req.Model, req.Version)+"/infer", t.compression,
		func(buf []byte) (httpbody.Body, error) { return httpbody.EncodeRequest(buf, &sent, !t.jsonInputs) },
		func(src httpbody.Source) error { return httpbody.DecodeResponse(src, resp) })
	if err != nil {
		resp.Release()
		return nil, timing, err
	}
	return resp, timing, nil
}

// exchange sends one request, and passes the body of a successful response to decode.
func (t *httpTransport) exchange(ctx context.Context, verb, path, compression string,
	encode func(buf []byte) (httpbody.Body, error), decode func(httpbody.Source) error,
) (timing Timing, err error) {
	start := time.Now()
	err = t.use(ctx, func(w *wire, c *httpConn) (reusable bool, err error) {
		c.wire = w
		if err := t.compose(ctx, c, verb, path, compression, encode); err != nil {
			return true, notSent{err}
		}
		written, writeErr := c.flush()
		if timing.Send = time.Since(start); written == 0 {
			return false, notSent{broken(ctx, writeErr)}
		}
		// A server that refuses a request may answer and hang up before it has read it all.
		if _, err = c.reader.Peek(1); err != nil {
			return false, broken(ctx, cmp.Or(writeErr, err))
		}
		start = time.Now()
		src, err := c.read()
		if err != nil {
			return false, broken(ctx, err)
		}
		if src.Pool = t.pool; c.header.StatusCode() != http.StatusOK {
			err = refusal(c.header.StatusCode(), src.JSON)
		} else if err = decode(src); err != nil {
			if _, cut := errors.AsType[net.Error](err); cut || errors.Is(err, io.ErrUnexpectedEOF) {
				return false, broken(ctx, err)
			}
			err = protocol.Internal.Errorf("bad response from the server: %w", err)
		}
		timing.Receive = time.Since(start)
		return writeErr == nil && c.body.N == 0 && !c.header.ConnectionClose(), err
	})
	return timing, err
}

// compose leaves a whole request in c.out.
func (t *httpTransport) compose(ctx context.Context, c *httpConn, verb, path, compression string, encode func([]byte) (httpbody.Body, error)) error {
	headers, err := t.headersFor(ctx)
	if err != nil {
		return err
	}
	body, err := encode(c.json[:0])
	if err != nil {
		return err
	}
	c.json = body.JSON
	head := appendAll(c.out.copied, verb, " ", t.prefix, path, " HTTP/1.1\r\n")
	host, contentType := t.host, "application/json"
	if len(body.Blobs) > 0 {
		contentType = "application/octet-stream"
		head = appendLength(head, httpbody.LengthHeader, len(body.JSON))
	}
	for i := 0; i < len(headers); i += 2 {
		switch name, value := headers[i], headers[i+1]; {
		case strings.EqualFold(name, "Host"):
			host = value
		case strings.EqualFold(name, "Content-Type"):
			contentType = value
		default:
			head = appendAll(head, name, ": ", value, "\r\n")
		}
	}
	if compression != "" {
		body = compress(compression, body)
		head = appendAll(head, "Content-Encoding: ", compression, "\r\nAccept-Encoding: ", compression, "\r\n")
	}
	head = appendLength(head, "Content-Length", len(body.JSON)+body.BlobSize())
	c.out.copied = appendAll(head, "Host: ", host, "\r\nContent-Type: ", contentType, "\r\n\r\n")
	c.out.add(body.JSON)
	for _, blob := range body.Blobs {
		c.out.add(blob)
	}
	return nil
}

func appendAll(b []byte, texts ...string) []byte {
	for _, text := range texts {
		b = append(b, text...)
	}
	return b
}

func appendLength(head []byte, name string, n int) []byte {
	return append(strconv.AppendInt(appendAll(head, name, ": "), int64(n), 10), "\r\n"...)
}

func compress(name string, body httpbody.Body) httpbody.Body {
	var packed bytes.Buffer
	w, _ := coding.Named(name).Compress(&packed) // nothing here can fail on a buffer
	for _, piece := range append([][]byte{body.JSON}, body.Blobs...) {
		_, _ = w.Write(piece)
	}
	_ = w.Close()
	return httpbody.Body{JSON: packed.Bytes()}
}

// read reads a response up to the end of its JSON. Raw tensors stay in the
// socket when their length is known, to be read straight into their buffers.
func (c *httpConn) read() (src httpbody.Source, err error) {
	if first, err := c.reader.Peek(1); err != nil {
		return src, err
	} else if first[0] == 0 { // as the length of a SETTINGS frame starts
		return src, errors.New("the server answered in HTTP/2: this looks like its gRPC port")
	}
	for informational := true; informational; informational = c.header.StatusCode() < http.StatusOK {
		if err := c.header.Read(c.reader); err != nil {
			return src, err
		}
	}
	size := c.header.ContentLength()
	c.body = io.LimitedReader{R: c.reader, N: int64(max(size, 0))}
	src.Rest = &c.body
	if encoding := string(c.header.ContentEncoding()); size < 0 || encoding != "" {
		whole, err := c.readWhole(encoding)
		if err != nil {
			return src, err
		}
		src.Rest, size = bytes.NewReader(whole), len(whole)
	}
	if size > maxResponse {
		return src, fmt.Errorf("the response is longer than %d bytes", maxResponse)
	}
	jsonSize := size
	if text := c.header.Peek(httpbody.LengthHeader); len(text) > 0 {
		if jsonSize, err = fasthttp.ParseUint(text); err != nil || jsonSize > size {
			return src, fmt.Errorf("the response of %d bytes has the %s %q", size, httpbody.LengthHeader, text)
		}
	}
	c.json = slices.Grow(c.json[:0], jsonSize)[:jsonSize]
	src.JSON, src.RestSize = c.json, size-jsonSize
	_, err = io.ReadFull(src.Rest, src.JSON)
	return src, err
}

// readWhole reads a body that is chunked, compressed, or ended by a hang-up.
func (c *httpConn) readWhole(encoding string) ([]byte, error) {
	const chunked, untilClose = -1, -2 // fasthttp's lengths
	var r io.Reader = &c.body
	switch c.header.ContentLength() {
	case chunked:
		r = httputil.NewChunkedReader(c.reader)
	case untilClose:
		r = c.reader
	}
	whole, err := io.ReadAll(io.LimitReader(r, maxResponse+1))
	if err == nil && c.header.ContentLength() == chunked {
		err = c.header.ReadTrailer(c.reader)
	}
	packed := coding.Named(encoding)
	if err != nil || packed == nil {
		return whole, err
	}
	if r, err = packed.Decompress(bytes.NewReader(whole)); err != nil {
		return nil, err
	}
	return io.ReadAll(io.LimitReader(r, maxResponse+1))
}

// A statusError is a response other than 200.
type statusError struct{ error }

func (e statusError) Unwrap() error { return e.error }

func refusal(status int, body []byte) error {
	var reply struct{ Error string }
	if json.Unmarshal(body, &reply) != nil || reply.Error == "" {
		reply.Error = strings.TrimSpace(fmt.Sprintf("HTTP %d %s %.200s", status, http.StatusText(status), body))
	}
	return statusError{protocol.KindOfHTTP(status).Errorf("%s", reply.Error)}
}
