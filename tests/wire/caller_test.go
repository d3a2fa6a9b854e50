package wire

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/metadata"

	"github.com/neso/neso/tests/harness"
)

func TestEachWayOfCallingPassesItsTraceOn(t *testing.T) {
	t.Parallel()
	const id = "0123456789abcdef0123456789abcdef"
	const parent = "00-" + id + "-0123456789abcdef-01"
	log := filepath.Join(t.TempDir(), "access.jsonl")
	s := harness.Serve(t, repository(t), "--access-log", log)
	for route, body := range map[string]string{"infer": oneByte, "generate": `{"INPUT0":7}`, "generate_stream": `{"INPUT0":7}`} {
		expect(t, s, 200, "7", "POST", "/v2/models/echo/"+route, body, "traceparent", parent)
	}
	_, client := dial(t, s.GRPC)
	ctx := metadata.AppendToOutgoingContext(t.Context(), "traceparent", parent)
	_, err := client.ModelInfer(ctx, request("echo", 1))
	must(t, err)
	stream, err := client.ModelStreamInfer(ctx)
	must(t, err)
	must(t, stream.Send(request("echo", 1)))
	eventually(t, "the access log has the trace and the address of all five", func() bool {
		text, _ := os.ReadFile(log)
		return strings.Count(string(text), id) == 5 && strings.Count(string(text), "127.0.0.1:") == 5
	})
}
