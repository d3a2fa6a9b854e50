package kserve_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/keepalive"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
)

// httpEcho is echo over net/http, which chunks the longer responses.
func httpEcho(arrived chan struct{}) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		switch r.URL.Path {
		case "/base/v2/models/missing/infer":
			http.Error(w, `{"error":"no modèle, 100% sure"}`, http.StatusNotFound)
		case "/base/v2/models/hang/infer":
			arrived <- struct{}{}
			<-r.Context().Done()
		default:
			size, _ := strconv.Atoi(r.Header.Get(httpbody.LengthHeader))
			head := fmt.Sprintf(`{"id":%q,"outputs":[{"name":"OUTPUT0","datatype":"UINT8","shape":[%d],"parameters":{"binary_data_size":%[2]d}}]}`,
				strings.Join(r.Header.Values("X-Who"), "+"), len(body)-size)
			w.Header().Set(httpbody.LengthHeader, strconv.Itoa(len(head)))
			_, _ = w.Write(append([]byte(head), body[size:]...))
		}
	})
}

// A pair is a server and a way to dial it.
type pair struct {
	dial    func(...kserve.Option) *kserve.Client
	stop    func()
	arrived chan struct{}
}

func eachTransport(t *testing.T, test func(*testing.T, pair)) {
	for _, name := range []string{"http", "https", "grpc", "grpcs", "grpc dedicated", "grpcs dedicated"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			scheme, dedicated := strings.CutSuffix(name, " dedicated")
			p := pair{arrived: make(chan struct{}, 8)}
			web := httptest.NewUnstartedServer(httpEcho(p.arrived))
			var options []kserve.Option
			var serverOptions []grpc.ServerOption
			if strings.HasSuffix(scheme, "s") {
				web.StartTLS()
				roots := x509.NewCertPool()
				roots.AddCert(web.Certificate())
				options = append(options, kserve.WithTLS(&tls.Config{RootCAs: roots}))
				serverOptions = append(serverOptions, grpc.Creds(credentials.NewServerTLSFromCert(&web.TLS.Certificates[0])))
			} else {
				web.Start()
			}
			if dedicated {
				options = append(options, kserve.WithDedicatedConnections(4))
			}
			rpc, address := serveGRPC(p.arrived, serverOptions...)
			if address = scheme + "://" + address; strings.HasPrefix(scheme, "http") {
				address = web.URL + "/base/"
			}
			p.stop = func() { rpc.Stop(); web.CloseClientConnections(); web.Close() }
			p.dial = func(more ...kserve.Option) *kserve.Client { return dial(t, address, append(more, options...)...) }
			defer p.stop()
			test(t, p)
		})
	}
}

func dial(t testing.TB, address string, options ...kserve.Option) *kserve.Client {
	client, err := kserve.Dial(address, options...)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { client.Close() })
	return client
}

func request(model string, size int) *protocol.Request {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{byte(size)}).Read(data)
	return &protocol.Request{Model: model, Inputs: []protocol.Tensor{kserve.Tensor("INPUT0", protocol.Shape{int64(size)}, data)}}
}

func TestTensorsAndHeadersArriveWhole(t *testing.T) {
	eachTransport(t, func(t *testing.T, p pair) {
		client := p.dial(kserve.WithHeader("X-Who", "client"))
		for _, size := range []int{0, 1, 4095, 4096, 16_384, 65_535, 1 << 20, 7} {
			req := request("echo", size)
			resp, err := client.Infer(kserve.ContextWithHeader(t.Context(), "X-Who", "call"), req)
			if err != nil {
				t.Fatal(size, err)
			}
			if got, err := kserve.Values[uint8](resp, "OUTPUT0"); err != nil || !bytes.Equal(got, req.Inputs[0].Data) || resp.ID != "client+call" {
				t.Errorf("%d bytes came back as %d with ID %q: %v", size, len(got), resp.ID, err)
			}
			if _, err := kserve.Values[int8](resp, "OUTPUT0"); err == nil {
				t.Error("UINT8 was read as INT8")
			}
			if _, err := client.Infer(t.Context(), request("missing", size)); !errors.Is(err, protocol.NotFound) || err.Error() != "no modèle, 100% sure" {
				t.Error(err)
			}
		}
		if _, err := client.Infer(kserve.ContextWithHeader(t.Context(), "X-Who", "a\r\nX-Admin: 1"), request("echo", 1)); !errors.Is(err, kserve.ErrNotSent) {
			t.Errorf("a header with a line break gives %v", err)
		}
	})
}

func TestCallsEndEarly(t *testing.T) {
	eachTransport(t, func(t *testing.T, p pair) {
		client := p.dial()
		ctx, cancel := context.WithCancel(t.Context())
		go func() { <-p.arrived; cancel() }()
		if _, err := client.Infer(ctx, request("hang", 1)); !errors.Is(err, context.Canceled) || errors.Is(err, kserve.ErrNotSent) {
			t.Errorf("cancelling gives %v", err)
		}
		if _, err := client.Infer(t.Context(), request("echo", 1)); err != nil {
			t.Errorf("the next call gives %v", err)
		}
		if _, err := p.dial(kserve.WithTimeout(20*time.Millisecond)).Infer(t.Context(), request("hang", 1)); !errors.Is(err, context.DeadlineExceeded) {
			t.Errorf("a time-out gives %v", err)
		}
	})
}

// The race detector would see the transport reading what the caller overwrites.
func TestInputsAreFreeAfterCancellation(t *testing.T) {
	eachTransport(t, func(t *testing.T, p pair) {
		client, req := p.dial(), request("echo", 1<<20)
		for i := range 8 {
			ctx, cancel := context.WithTimeout(t.Context(), time.Duration(i)*time.Millisecond)
			resp, err := client.Infer(ctx, req)
			if cancel(); err == nil && !bytes.Equal(resp.Outputs[0].Data, req.Inputs[0].Data) {
				t.Error("the output differs from the input")
			}
			copy(req.Inputs[0].Data, bytes.Repeat([]byte{byte(i)}, 1<<20))
		}
	})
}

func TestOnlyWhatNeverLeftIsNotSent(t *testing.T) {
	eachTransport(t, func(t *testing.T, p pair) {
		stopped := make(chan struct{})
		go func() { <-p.arrived; p.stop(); close(stopped) }()
		if _, err := p.dial().Infer(t.Context(), request("hang", 1)); !errors.Is(err, protocol.Unavailable) || errors.Is(err, kserve.ErrNotSent) {
			t.Errorf("a server that dies during the call gives %v", err)
		}
		<-stopped
		if _, err := p.dial().Infer(t.Context(), request("echo", 1)); !errors.Is(err, protocol.Unavailable) || !errors.Is(err, kserve.ErrNotSent) {
			t.Errorf("a dead server gives %v", err)
		}
	})
}

func TestRetiredConnectionsCostNoCall(t *testing.T) {
	rpc, address := serveGRPC(nil, grpc.KeepaliveParams(keepalive.ServerParameters{MaxConnectionAge: 20 * time.Millisecond}))
	defer rpc.Stop()
	web := httptest.NewServer(httpEcho(nil))
	defer web.Close()
	for _, client := range []*kserve.Client{dial(t, address, kserve.WithDedicatedConnections(1)), dial(t, web.URL)} {
		for range 20 {
			if _, err := client.Infer(t.Context(), request("echo", 1)); err != nil {
				t.Fatal(err)
			}
			web.CloseClientConnections()
			time.Sleep(5 * time.Millisecond)
		}
	}
}

func TestRefusalBeforeTheRequestIsReadIsReported(t *testing.T) {
	rpc, address := serveGRPC(nil, grpc.MaxRecvMsgSize(100))
	defer rpc.Stop()
	client := dial(t, address, kserve.WithDedicatedConnections(1))
	if _, err := client.Infer(t.Context(), request("echo", 1<<20)); err == nil || !strings.Contains(err.Error(), "larger than max") {
		t.Error(err)
	}
	if _, err := client.Infer(t.Context(), request("echo", 1)); err != nil {
		t.Error(err)
	}
}

// FuzzResponse has a server say anything at all, to both of the client's own readers.
func FuzzResponse(f *testing.F) {
	f.Add([]byte("HTTP/1.1 200 OK\r\nContent-Length: 14\r\nInference-Header-Content-Length: 14\r\n\r\n{\"outputs\":[]}"))
	f.Add([]byte("HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n{}\r\n0\r\n\r\n"))
	f.Add([]byte("\x00\x00\x00\x04\x00\x00\x00\x00\x00" + "\x00\x00\x01\x01\x04\x00\x00\x00\x01\x88" + // SETTINGS, HEADERS
		"\x00\x00\x07\x00\x08\x00\x00\x00\x01\x01\x00\x00\x00\x00\x00\x00" + "\x00\x00\x0f\x01\x05\x00\x00\x00\x01\x00\x0bgrpc-status\x010")) // padded DATA, trailers
	f.Fuzz(func(t *testing.T, reply []byte) {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Skip(err)
		}
		defer listener.Close()
		go func() {
			for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
				_, _ = conn.Write(reply)
				_ = conn.(*net.TCPConn).CloseWrite()
				_, _ = io.Copy(io.Discard, conn)
				_ = conn.(*net.TCPConn).SetLinger(0)
				conn.Close()
			}
		}()
		for _, scheme := range []string{"http://", "grpc://"} {
			client := dial(t, scheme+listener.Addr().String(), kserve.WithDedicatedConnections(1))
			resp, err := client.Infer(t.Context(), request("echo", 1))
			if _, kinded := errors.AsType[protocol.Kind](err); kinded == (resp != nil) {
				t.Errorf("%s gives %v, %v", scheme, resp, err)
			}
			client.Close()
		}
	})
}
