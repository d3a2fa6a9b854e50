package wire

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol/coding"
	"github.com/neso/neso/protocol/httpbody"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/tests/harness"
)

// post opens a connection and writes a request that claims a body of the given size.
func post(t *testing.T, s *harness.Server, path string, size int, body string, headers ...string) net.Conn {
	conn, err := net.Dial("tcp", s.HTTP)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	must(t, conn.SetDeadline(time.Now().Add(time.Minute)))
	_, err = fmt.Fprintf(conn, "POST %s HTTP/1.1\r\nHost: localhost\r\n%sContent-Length: %d\r\n\r\n%s", path, strings.Join(append(headers, ""), "\r\n"), size, body)
	must(t, err)
	return conn
}

func statusOn(t *testing.T, conn net.Conn) int {
	resp, err := http.ReadResponse(bufio.NewReader(conn), nil)
	must(t, err)
	resp.Body.Close()
	return resp.StatusCode
}

func TestBodiesPastTheLimitAreRefused(t *testing.T) {
	t.Parallel()
	const limit = 100_000
	s := harness.Serve(t, repository(t), fmt.Sprint("--http-max-input-size=", limit), fmt.Sprint("--grpc-max-input-size=", limit))
	for size, want := range map[int]int{limit: 200, limit + 1: 400, 20 << 20: 400} {
		text, body := map[int]string{200: "[7]", 400: "--http-max-input-size"}[want], oneByte+strings.Repeat(" ", size-len(oneByte))
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = io.WriteString(w, body[:min(size, 2*limit)])
		w.Close()
		expect(t, s, want, text, "POST", echoPath, packed.String(), "Content-Encoding", "gzip")
		if got := statusOn(t, post(t, s, echoPath, size, body)); got != want { // this client reads only once it has written all
			t.Errorf("%d bytes: got %d", size, got)
		}
		chunked, err := http.Post("http://"+s.HTTP+echoPath, "", io.MultiReader(strings.NewReader(body)))
		must(t, err)
		if chunked.Body.Close(); chunked.StatusCode != want {
			t.Errorf("%d bytes in chunks: got %d", size, chunked.StatusCode)
		}
	}
	if got := statusOn(t, post(t, s, "/v2/repository/index", 1<<40, strings.Repeat(" ", 8<<10))); got != 400 {
		t.Errorf("a claim of a terabyte: got %d", got)
	}
	expect(t, s, 431, "error", "GET", "/v2", "", "Cookie", strings.Repeat("a", 17<<10))

	_, client := dial(t, s.GRPC)
	for _, compressor := range []string{"identity", coding.Gzip.Name(), coding.Deflate.Name()} {
		for size, want := range map[int]codes.Code{limit - 100: codes.OK, limit: codes.ResourceExhausted} {
			if _, err := client.ModelInfer(t.Context(), request("echo", size), grpc.UseCompressor(compressor)); status.Code(err) != want {
				t.Errorf("%d bytes with %s: got %v", size, compressor, err)
			}
		}
	}
}

// Each way of calling fills the server with a request that never ends, and then hangs up.
func TestOverloadIsRefusedAndHangingUpCancels(t *testing.T) {
	t.Parallel()
	for _, limit := range []string{"--max-requests-in-flight", "--max-bytes-in-flight"} {
		s := harness.Serve(t, repository(t), limit+"=1")
		_, client := dial(t, s.GRPC)
		web := func(route, body string) func(context.Context) {
			return func(ctx context.Context) {
				req, _ := http.NewRequestWithContext(ctx, "POST", "http://"+s.HTTP+"/v2/models/stuck/"+route, strings.NewReader(body))
				if resp, err := http.DefaultClient.Do(req); err == nil {
					resp.Body.Close()
				}
			}
		}
		for name, call := range map[string]func(context.Context){
			"infer":           web("infer", oneByte),
			"generate":        web("generate", `{"INPUT0":1}`),
			"generate_stream": web("generate_stream", `{"INPUT0":1}`),
			"unary":           func(ctx context.Context) { _, _ = client.ModelInfer(ctx, request("stuck", 1)) },
			"stream": func(ctx context.Context) {
				if stream, err := client.ModelStreamInfer(ctx); err == nil && stream.Send(request("stuck", 1)) == nil {
					_, _ = stream.Recv()
				}
			},
		} {
			answers := func(want int) func() bool {
				return func() bool { got, _ := s.Do("POST", echoPath, oneByte); return got == want }
			}
			ctx, hangUp := context.WithCancel(t.Context())
			go func() {
				for ctx.Err() == nil { // it may lose its place to a probe
					call(ctx)
				}
			}()
			eventually(t, name+" fills the server", answers(503))
			expect(t, s, 503, limit, "POST", echoPath, oneByte)
			expect(t, s, 200, "", "GET", "/v2/health/ready", "")
			_, refused := client.ModelInfer(t.Context(), request("echo", 1))
			if live, err := client.ServerLive(t.Context(), &pb.ServerLiveRequest{}); !live.GetLive() || status.Code(refused) != codes.Unavailable {
				t.Errorf("%s: liveness got %v, and inference %v", name, err, refused)
			}
			hangUp()
			eventually(t, name+" is cancelled", answers(200))
		}
	}
}

func TestSlowClientsLoseTheirPlace(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, repository(t), "--client-timeout=3s")
	const large = 12 << 20 // more than the sockets hold
	halves := []net.Conn{post(t, s, echoPath, 100, "{"), post(t, s, echoPath, large, strings.Repeat(" ", 1<<16))}
	deaf := post(t, s, echoPath, large, strings.Repeat(" ", large), httpbody.LengthHeader+": 0")
	_, client := dial(t, s.GRPC, grpc.WithStaticStreamWindowSize(1<<16))
	stream, err := client.ModelStreamInfer(t.Context())
	must(t, err)
	for range 16 {
		must(t, stream.Send(request("echo", 1<<14)))
	}
	for i, conn := range halves {
		if got := statusOn(t, conn); got != []int{408, 400}[i] {
			t.Errorf("part of body %d: got %d", i, got)
		}
	}
	// The clients that do not read see nothing until they do, so a request that began later marks the time.
	statusOn(t, post(t, s, echoPath, 100, "{"))
	if n, _ := io.Copy(io.Discard, deaf); n >= large {
		t.Errorf("the HTTP client that did not read still got %d bytes", n)
	}
	for err == nil {
		_, err = stream.Recv()
	}
	if !strings.Contains(err.Error(), "--client-timeout") {
		t.Errorf("the stream that was not read: got %v", err)
	}
}

// rawCall starts a ModelInfer call whose bytes and pace are the test's to choose, and returns once it has headers.
func rawCall(ctx context.Context, s *harness.Server, body io.Reader, headers ...string) (*http.Response, error) {
	transport := &http.Transport{Protocols: new(http.Protocols), DisableKeepAlives: true}
	transport.Protocols.SetUnencryptedHTTP2(true)
	req, _ := http.NewRequestWithContext(ctx, "POST", "http://"+s.GRPC+pb.GRPCInferenceService_ModelInfer_FullMethodName, body)
	for pair := range slices.Chunk(append(headers, "Content-Type", "application/grpc"), 2) {
		req.Header.Set(pair[0], pair[1])
	}
	return transport.RoundTrip(req)
}

func framed(req *pb.ModelInferRequest) []byte {
	message, _ := proto.Marshal(req)
	return append(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(message))), message...)
}

// Each client holds all the bytes that may be in flight, and then does nothing.
func TestAStalledGRPCClientCountsUntilItsTimeIsUp(t *testing.T) {
	t.Parallel()
	message := framed(request("echo", 12<<20))
	for name, sent := range map[string]int{"sender": 1 << 20, "reader": len(message)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := harness.Serve(t, repository(t), "--client-timeout=4s", "--max-bytes-in-flight=1000000")
			_, client := dial(t, s.GRPC)
			silence, end := io.Pipe()
			defer end.Close()
			go func() {
				for refused := true; refused; { // it is refused if it meets a probe
					var body io.Reader = bytes.NewReader(message[:sent])
					if sent < len(message) {
						body = io.MultiReader(body, silence)
					}
					resp, err := rawCall(t.Context(), s, body)
					if err != nil {
						return
					}
					context.AfterFunc(t.Context(), func() { resp.Body.Close() })
					refused = strings.Contains(resp.Header.Get("Grpc-Message"), "overloaded")
				}
			}()
			stream, err := client.ModelStreamInfer(t.Context())
			must(t, err)
			probe := request("echo", 1<<16)
			probe.Id = "probe"
			refused := func() bool {
				must(t, stream.Send(probe))
				resp, err := stream.Recv()
				if must(t, err); resp.InferResponse.Id != probe.Id {
					t.Fatalf("got %v", resp)
				}
				return strings.Contains(resp.ErrorMessage, "--max-bytes-in-flight")
			}
			eventually(t, "it fills the server", refused)
			eventually(t, "it is dropped", func() bool { return !refused() })
		})
	}
}

func TestAPassedDeadlineIsNotACancellation(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, repository(t))
	eventually(t, "a status comes before the reset", func() bool {
		resp, err := rawCall(t.Context(), s, bytes.NewReader(framed(request("stuck", 1))), "Grpc-Timeout", "50m")
		if err != nil {
			return false
		}
		defer resp.Body.Close()
		if got := resp.Header.Get("Grpc-Status"); got != "4" {
			t.Errorf("got status %s", got)
		}
		return true
	})
}

func TestAUnaryCallHasExactlyOneMessage(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, repository(t))
	small, large := framed(request("echo", 1)), framed(request("echo", 1<<20))
	for i, body := range [][]byte{nil, small[:3], small[:9], large[:1<<19], slices.Concat(small, small), slices.Concat(large, small), {1, 0, 0, 0, 0}} {
		resp, err := rawCall(t.Context(), s, bytes.NewReader(body))
		must(t, err)
		if resp.Body.Close(); resp.Header.Get("Grpc-Message") == "" {
			t.Errorf("body %d: got %v", i, resp.Header)
		}
	}
}
