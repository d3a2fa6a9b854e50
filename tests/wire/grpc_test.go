package wire

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/net/http2"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	reflection "google.golang.org/grpc/reflection/grpc_reflection_v1"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/tests/harness"
)

func TestAStreamAnswersManyRequestsInOrder(t *testing.T) {
	t.Parallel()
	_, client := dial(t, harness.Serve(t, repository(t)).GRPC)
	stream, err := client.ModelStreamInfer(t.Context())
	must(t, err)
	const count = 5000 // more than a stream may have in flight
	go func() {
		for i := range count {
			req := request([]string{"echo", "echo", "absent"}[i%3], i%100)
			req.Id = strconv.Itoa(i)
			_ = stream.Send(req) // Recv reports a failure
		}
		_ = stream.CloseSend()
	}()
	for i := range count {
		resp, err := stream.Recv()
		must(t, err)
		if got := resp.InferResponse; got.Id != strconv.Itoa(i) || (resp.ErrorMessage != "") != (i%3 == 2) || (i%3 < 2 && len(got.RawOutputContents[0]) != i%100) {
			t.Fatalf("response %d is %v", i, resp)
		}
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("after the last response: got %v", err)
	}
}

func TestAnOpenStreamDoesNotHoldUpShutdown(t *testing.T) {
	t.Parallel()
	s := harness.Serve(t, repository(t))
	_, client := dial(t, s.GRPC)
	stream, err := client.ModelStreamInfer(t.Context())
	must(t, err)
	must(t, stream.Send(request("echo", 1)))
	_, err = stream.Recv()
	must(t, errors.Join(err, s.Process.Signal(syscall.SIGTERM)))
	if _, err := stream.Recv(); status.Code(err) != codes.Unavailable || !strings.Contains(err.Error(), "stopping") {
		t.Errorf("got %v", err)
	}
	eventually(t, "the server exits", func() bool { return s.Process.Signal(syscall.Signal(0)) != nil })
}

// wireSize notes the size of the last response as it was sent.
type wireSize struct{ atomic.Int64 }

func (*wireSize) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context   { return ctx }
func (*wireSize) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context { return ctx }
func (*wireSize) HandleConn(context.Context, stats.ConnStats)                       {}
func (w *wireSize) HandleRPC(_ context.Context, event stats.RPCStats) {
	if in, ok := event.(*stats.InPayload); ok {
		w.Store(int64(in.WireLength))
	}
}

func TestCompressedResponsesAndReflection(t *testing.T) {
	t.Parallel()
	var size wireSize
	conn, client := dial(t, harness.Serve(t, repository(t), "--grpc-infer-response-compression-level=LOW").GRPC, grpc.WithStatsHandler(&size))
	resp, err := client.ModelInfer(t.Context(), request("echo", 1<<20))
	if must(t, err); len(resp.RawOutputContents[0]) != 1<<20 || size.Load() > 1<<15 {
		t.Errorf("%d zeros came as %d bytes", len(resp.RawOutputContents[0]), size.Load())
	}
	stream, err := reflection.NewServerReflectionClient(conn).ServerReflectionInfo(t.Context())
	must(t, err)
	must(t, stream.Send(&reflection.ServerReflectionRequest{
		MessageRequest: &reflection.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: "inference.GRPCInferenceService"},
	}))
	reply, err := stream.Recv()
	if files := reply.GetFileDescriptorResponse().GetFileDescriptorProto(); !slices.ContainsFunc(files, func(f []byte) bool { return strings.Contains(string(f), "ModelStreamInfer") }) {
		t.Errorf("got %v, %v", reply, err)
	}
}

// Each flag gives the server a reason to end a connection that is otherwise in order.
func TestKeepaliveFlagsEndConnections(t *testing.T) {
	t.Parallel()
	for flags, pings := range map[string]int{
		"--grpc-keepalive-time=1000 --grpc-keepalive-timeout=100":           0,
		"--grpc-max-connection-age=100 --grpc-max-connection-age-grace=100": 0,
		"--grpc-keepalive-permit-without-calls=false":                       5,
		"--grpc-http2-min-recv-ping-interval-without-data=60000":            5,
	} {
		t.Run(flags, func(t *testing.T) {
			t.Parallel()
			conn, err := net.Dial("tcp", harness.Serve(t, repository(t), strings.Fields(flags)...).GRPC)
			must(t, err)
			defer conn.Close()
			_, err = io.WriteString(conn, http2.ClientPreface)
			frames := http2.NewFramer(conn, conn)
			must(t, errors.Join(err, conn.SetDeadline(time.Now().Add(time.Minute)), frames.WriteSettings()))
			for range pings {
				_ = frames.WritePing(false, [8]byte{}) // the server may have had enough
			}
			for err == nil {
				var frame http2.Frame
				if frame, err = frames.ReadFrame(); err == nil && frame.Header().Type == http2.FrameGoAway {
					return
				}
			}
			if errors.Is(err, os.ErrDeadlineExceeded) {
				t.Error("the connection stayed open")
			}
		})
	}
}

func TestTheGoClientRecognisesAGRPCPort(t *testing.T) {
	t.Parallel()
	client, err := kserve.Dial("http://" + harness.Serve(t, repository(t)).GRPC)
	must(t, err)
	defer client.Close()
	if _, err := client.ServerMetadata(t.Context()); err == nil || !strings.Contains(err.Error(), "gRPC port") {
		t.Errorf("got %v", err)
	}
}
