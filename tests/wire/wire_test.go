// Package wire tests the transports' guards and limits on a running server.
package wire

import (
	"context"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/tests/harness"
)

const (
	echo = `backend: "identity" max_batch_size: 64
		input { name: "INPUT0" data_type: TYPE_UINT8 dims: -1 } output { name: "OUTPUT0" data_type: TYPE_UINT8 dims: -1 }`
	oneByte  = `{"inputs":[{"name":"INPUT0","datatype":"UINT8","shape":[1,1],"data":[7]}]}`
	echoPath = "/v2/models/echo/infer"
)

// repository has "echo", and "stuck", whose requests wait for a batch that never fills.
func repository(t *testing.T) string {
	return harness.Files(t, map[string]string{
		"echo/config.pbtxt": echo, "echo/1/.keep": "",
		"stuck/config.pbtxt": echo + " dynamic_batching { max_queue_delay_microseconds: 600000000 }", "stuck/1/.keep": "",
	})
}

func request(model string, size int) *pb.ModelInferRequest {
	return &pb.ModelInferRequest{
		ModelName:        model,
		Inputs:           []*pb.ModelInferRequest_InferInputTensor{{Name: "INPUT0", Datatype: "UINT8", Shape: []int64{1, int64(size)}}},
		RawInputContents: [][]byte{make([]byte, size)},
	}
}

func dial(t *testing.T, address string, options ...grpc.DialOption) (*grpc.ClientConn, pb.GRPCInferenceServiceClient) {
	conn, err := grpc.NewClient(address, append([]grpc.DialOption{grpc.WithTransportCredentials(insecure.NewCredentials())}, options...)...)
	must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn, pb.NewGRPCInferenceServiceClient(conn)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// expect checks the status of an HTTP request, and that its reply holds some text.
func expect(t *testing.T, s *harness.Server, status int, text, method, path, body string, headers ...string) {
	t.Helper()
	if got, reply := s.Do(method, path, body, headers...); got != status || !strings.Contains(reply, text) {
		t.Errorf("%s %s %q: got %d %.200s, want %d %s", method, path, headers, got, reply, status, text)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for !holds() {
		if time.Sleep(10 * time.Millisecond); ctx.Err() != nil {
			t.Fatal("still waiting until " + what)
		}
	}
}
