package wire

import (
	"net/http"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/tests/harness"
)

func TestKeysGuardAllButHealth(t *testing.T) {
	t.Setenv("NESO_API_KEY", "third")
	s := harness.Serve(t, repository(t), "--api-key-file", filepath.Join(harness.Files(t, map[string]string{"keys": "first\nsecond\n"}), "keys"))
	expect(t, s, 200, "", "GET", "/v2/health/ready", "")
	for _, path := range []string{"/v2", "/v2/models/echo/ready", "/v2/health/live/../../models/echo", "/other"} {
		expect(t, s, 401, "API key", "GET", path, "")
	}
	expect(t, s, 401, "API key", "POST", echoPath, oneByte, "Authorization", "Bearer firs")
	expect(t, s, 401, "API key", "POST", echoPath, strings.Repeat(" ", 8<<20))
	expect(t, s, 200, "[7]", "POST", echoPath, oneByte, "Authorization", "Bearer first")
	expect(t, s, 200, "[7]", "POST", echoPath, oneByte, "X-API-Key", "third")

	conn, client := dial(t, s.GRPC)
	if health, err := grpc_health_v1.NewHealthClient(conn).Check(t.Context(), nil); health.GetStatus() != grpc_health_v1.HealthCheckResponse_SERVING {
		t.Errorf("health: got %v, %v", health, err)
	}
	for key, want := range map[string]codes.Code{"": codes.Unauthenticated, "Bearer other": codes.Unauthenticated, "bearer second": codes.OK} {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", key)
		_, unary := client.ModelInfer(ctx, request("echo", 1))
		stream, err := client.ModelStreamInfer(ctx)
		must(t, err)
		_ = stream.Send(request("echo", 1)) // Recv reports a refusal
		if _, streamed := stream.Recv(); status.Code(unary) != want || status.Code(streamed) != want {
			t.Errorf("%q: got %v and %v, want %v", key, unary, streamed, want)
		}
	}
}

func TestRestrictedAPIsNeedTheirHeader(t *testing.T) {
	t.Parallel()
	routes := map[string][]string{
		"inference":        {"POST " + echoPath, "POST /v2/models/echo/versions/1/generate", "POST /v2/models/echo/generate_stream"},
		"metadata":         {"GET /v2", "GET /v2/models/echo", "GET /v2/models/ready"},
		"model-config":     {"GET /v2/models/echo/config", "GET /v2/models/echo/%63onfig"},
		"statistics":       {"GET /v2/models/stats", "GET /v2/models/echo/stats"},
		"model-repository": {"POST /v2/repository/index", "POST /v2/repository/models/echo/unload"},
		"shared-memory":    {"GET /v2/systemsharedmemory/status", "POST /v2/cudasharedmemory/unregister"},
		"trace":            {"GET /v2/trace/setting", "POST /v2/models/echo/trace/setting"},
		"logging":          {"GET /v2/logging"},
	}
	flags := []string{"--grpc-restricted-protocol=health,inference:Admin=a=b"}
	for api := range routes {
		flags = append(flags, "--http-restricted-api", api+":key-"+api+"=yes")
	}
	s := harness.Serve(t, repository(t), flags...)
	expect(t, s, 200, "", "GET", "/v2/models/echo/ready", "")
	for api, list := range routes {
		for _, route := range list {
			method, path, _ := strings.Cut(route, " ")
			expect(t, s, 403, "expecting header 'key-"+api+"'", method, path, "", "key-"+api, "no")
			if code, reply := s.Do(method, path, "", "key-"+api, "yes"); code == 403 {
				t.Errorf("%s with its header: got %s", route, reply)
			}
		}
	}
	_, client := dial(t, s.GRPC)
	for value, want := range map[string]codes.Code{"a": codes.Unavailable, "a=b": codes.OK} {
		ctx := metadata.AppendToOutgoingContext(t.Context(), "triton-grpc-protocol-admin", value)
		_, live := client.ServerLive(ctx, &pb.ServerLiveRequest{})
		_, infer := client.ModelInfer(ctx, request("echo", 1))
		if _, open := client.ServerMetadata(ctx, &pb.ServerMetadataRequest{}); status.Code(live) != want || status.Code(infer) != want || open != nil {
			t.Errorf("%q: got %v, %v and %v", value, live, infer, open)
		}
	}
}

func TestWebPagesAndSharedMemoryAreOutUnlessAdmitted(t *testing.T) {
	t.Parallel()
	const page = "https://app.example"
	s := harness.Serve(t, repository(t), "--cors-origin", page+"/")
	expect(t, s, 403, "--cors-origin", "POST", echoPath, oneByte, "Origin", "https://other.example", "Content-Type", "text/plain")
	expect(t, s, 501, "--allow-client-shm", "POST", "/v2/systemsharedmemory/region/r/register", `{"key":"/k","byte_size":1}`)
	for _, c := range []struct {
		method, address, host, origin string
		status                        int
		allowed                       string
	}{
		{"OPTIONS", s.HTTP, "", page, 204, page},
		{"GET", s.HTTP, "", page, 200, page},
		{"GET", s.HTTP, "", "", 200, ""},
		{"OPTIONS", s.HTTP, "", "https://other.example", 403, ""},
		{"GET", s.HTTP, "rebound.example", "", 403, ""},
		{"GET", s.Metrics, "rebound.example", "", 403, ""},
	} {
		req, err := http.NewRequestWithContext(t.Context(), c.method, "http://"+c.address+"/v2", nil)
		must(t, err)
		req.Host = c.host
		req.Header.Set("Origin", c.origin)
		resp, err := http.DefaultClient.Do(req)
		must(t, err)
		if resp.Body.Close(); resp.StatusCode != c.status || resp.Header.Get("Access-Control-Allow-Origin") != c.allowed {
			t.Errorf("%+v: got %d, %v", c, resp.StatusCode, resp.Header)
		}
	}
}

func TestUnsafeFlagsStopTheServer(t *testing.T) {
	t.Parallel()
	for flag, want := range map[string]string{
		"--api-key-file=":                 "--api-key-file",
		"--grpc-use-ssl=true":             "needs --grpc-server-cert",
		"--http-server-cert=cert.pem":     "without --http-use-ssl",
		"--http-restricted-api=a:b=c":     "unknown API 'a'",
		"--cors-origin=app.example":       "scheme and host",
		"--max-requests-in-flight=0":      "above 0",
		"--grpc-header-forward-pattern=(": "missing closing",
	} {
		if out, err := harness.Try(t, harness.Program(t, "neso"), "serve", "--model-repository", filepath.Join(t.TempDir(), "absent"), flag); err == nil || !strings.Contains(out, want) {
			t.Errorf("%s: got %v: %s", flag, err, out)
		}
	}
}
