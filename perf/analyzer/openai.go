package analyzer

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/sse"
	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/protocol"
)

// maxEvent is the most bytes in one event, or in a response that is not streamed.
const maxEvent = 64 << 20

// openAIModel has the one input and output that perf_analyzer gives an OpenAI server.
func openAIModel(name string) *workload.Model {
	return &workload.Model{Name: name, Inputs: []workload.Port{{Name: "payload", Type: protocol.Bytes, Shape: protocol.Shape{1}, Document: true}}}
}

// An openAI target posts the payload. Each server-sent event is a response.
type openAI struct {
	client  *http.Client
	url     string
	headers http.Header
}

func newOpenAI(o *Options) (openAI, error) {
	config, err := o.tls()
	headers := o.headers.Clone()
	if headers.Get("Content-Type") == "" {
		headers.Set("Content-Type", "application/json")
	}
	return openAI{
		&http.Client{
			Timeout:       o.timeout,
			Transport:     &http.Transport{TLSClientConfig: config, MaxIdleConnsPerHost: maxInFlight, DisableCompression: true},
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		strings.TrimSuffix(o.address(), "/") + "/" + strings.TrimPrefix(o.endpoint, "/"), headers,
	}, err
}

func (a openAI) send(ctx context.Context, req *protocol.Request, receive func(*protocol.Response)) (kserve.Timing, error) {
	return kserve.Timing{}, a.post(ctx, req.Inputs[0].Data[4:], func(text []byte) {
		receive(&protocol.Response{Outputs: []protocol.Tensor{kserve.StringTensor("response", protocol.Shape{1}, string(text))}})
	})
}

func (a openAI) post(ctx context.Context, payload []byte, receive func([]byte)) error {
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, a.url, bytes.NewReader(payload))
	if err != nil {
		return err
	}
	post.Header, post.Host = a.headers, a.headers.Get("Host")
	resp, err := a.client.Do(post)
	if err != nil {
		return protocol.Unavailable.Errorf("%w", err)
	}
	defer resp.Body.Close()
	if resp.StatusCode == http.StatusOK && strings.HasPrefix(resp.Header.Get("Content-Type"), "text/event-stream") {
		return sse.Read(resp.Body, maxEvent, func(data []byte) error {
			if bytes.HasPrefix(data, []byte(`{"error"`)) {
				return protocol.Unknown.Errorf("%.200s", data)
			}
			receive(fmt.Appendf(nil, "data: %s\n\n", data)) // GenAI-Perf reads whole events from the export
			return nil
		})
	}
	body, err := io.ReadAll(io.LimitReader(resp.Body, maxEvent))
	if resp.StatusCode != http.StatusOK {
		return protocol.KindOfHTTP(resp.StatusCode).Errorf("HTTP %s %.200s", resp.Status, body)
	}
	if err == nil {
		receive(body)
	}
	return err
}

func (a openAI) close() { a.client.CloseIdleConnections() }
