// Package llm benchmarks a server that streams text, over every combination of
// concurrency, input length and output length. Its figures are defined as
// vLLM's own benchmark defines them.
package llm

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net/http"
	"time"

	"github.com/neso/neso/perf/sse"
)

// maxEvent is the size of the longest event or reply that is read.
const maxEvent = 16 << 20

// An api is one way of asking for a stream of text.
type api interface {
	// describe returns the name of the server's software. It fails until the model can be used.
	describe(ctx context.Context, c *client) (runtime string, err error)
	// request returns the path and JSON fields that ask for exactly that many tokens.
	request(prompt string, tokens int) (path string, fields map[string]any)
	// read adds one event to r, and reports whether it was a step of the generation.
	read(event []byte, r *reply) (step bool, err error)
}

// A reply is the timing of one stream.
type reply struct {
	steps  []time.Duration // since the request was sent
	pieces int             // of text
	// The server's own counts of tokens; 0 where it gives none.
	input, output, cached int
}

// tokens returns the output's length. Without the server's count, each piece of text is taken for one.
func (r *reply) tokens() int {
	if r.output > 0 {
		return r.output
	}
	return r.pieces
}

type client struct {
	api     api
	base    string
	header  http.Header
	extra   map[string]any
	silence time.Duration // the longest wait for an event
	secrets *redactor
	http    *http.Client
}

// A statusError is a refusal by a server that is up.
type statusError struct {
	code int
	text string
}

func (e *statusError) Error() string { return e.text }

func (c *client) do(ctx context.Context, method, path string, body []byte) (*http.Response, error) {
	req, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header = c.header
	resp, err := c.http.Do(req)
	if err != nil || resp.StatusCode == http.StatusOK {
		return resp, err
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxEvent)) // the status says enough without it
	return nil, &statusError{resp.StatusCode, fmt.Sprintf("%s %s: %s: %s", method, path, resp.Status, c.quote(text))}
}

// quote shortens a server's text for a message, after redacting it so that no cut splits a secret.
func (c *client) quote(text []byte) string {
	return fmt.Sprintf("%.500s", c.secrets.redact(string(bytes.Join(bytes.Fields(text), []byte(" ")))))
}

func (c *client) get(ctx context.Context, path string, into any) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	resp, err := c.do(ctx, http.MethodGet, path, nil)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if err := json.NewDecoder(io.LimitReader(resp.Body, maxEvent)).Decode(into); err != nil {
		return fmt.Errorf("GET %s: %w", path, err)
	}
	return nil
}

// generate times one request.
func (c *client) generate(ctx context.Context, prompt string, tokens int) (*reply, error) {
	path, fields := c.api.request(prompt, tokens)
	maps.Copy(fields, c.extra)
	body, err := json.Marshal(fields)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	watchdog := time.AfterFunc(c.silence, func() { cancel(fmt.Errorf("the server sent nothing for %v (--timeout)", c.silence)) })
	defer watchdog.Stop()

	r, start := &reply{}, time.Now()
	resp, err := c.do(ctx, http.MethodPost, path, body)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	err = sse.Read(resp.Body, maxEvent, func(event []byte) error {
		elapsed := time.Since(start)
		watchdog.Reset(c.silence)
		step, err := c.api.read(event, r)
		if err != nil {
			return fmt.Errorf("%w: %s", err, c.quote(event))
		}
		if step {
			r.steps = append(r.steps, elapsed)
		}
		return nil
	})
	if err == nil && len(r.steps) == 0 {
		err = fmt.Errorf("POST %s streamed no text; its Content-Type is %q", path, resp.Header.Get("Content-Type"))
	}
	return r, err
}

var errStream = errors.New("the stream carried an error")
