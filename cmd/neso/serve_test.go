package main

import (
	"io"
	"strings"
	"testing"
)

// tritonFlags are all of tritonserver's flags that take a value.
const tritonFlags = `id exit-timeout-secs model-store model-repository exit-on-error strict-readiness model-control-mode
	repository-poll-secs load-model model-config-name model-load-thread-count model-load-retry-count model-namespacing
	enable-peer-access allow-http http-address http-port reuse-http-port http-header-forward-pattern http-thread-count
	http-max-input-size http-restricted-api allow-grpc grpc-address grpc-port reuse-grpc-port grpc-header-forward-pattern
	grpc-infer-thread-count grpc-infer-allocation-pool-size grpc-max-response-pool-size grpc-use-ssl grpc-use-ssl-mutual
	grpc-server-cert grpc-server-key grpc-root-cert grpc-infer-response-compression-level grpc-keepalive-time
	grpc-keepalive-timeout grpc-keepalive-permit-without-calls grpc-http2-max-pings-without-data
	grpc-http2-min-recv-ping-interval-without-data grpc-http2-max-ping-strikes grpc-max-connection-age
	grpc-max-connection-age-grace grpc-restricted-protocol log-verbose log-info log-warning log-error log-format log-file
	allow-sagemaker sagemaker-port sagemaker-safe-port-range sagemaker-thread-count allow-vertex-ai vertex-ai-port
	vertex-ai-thread-count vertex-ai-default-model allow-metrics allow-gpu-metrics allow-cpu-metrics metrics-address
	metrics-port metrics-interval-ms metrics-config trace-config cache-config cache-directory rate-limit rate-limit-resource
	pinned-memory-pool-byte-size cuda-memory-pool-byte-size cuda-virtual-address-size min-supported-compute-capability
	buffer-manager-thread-count host-policy model-load-gpu-limit allow-client-shm backend-directory backend-config
	repoagent-directory strict-model-config response-cache-byte-size trace-file trace-level trace-rate trace-count
	trace-log-frequency`

func TestServeKnowsEveryTritonFlag(t *testing.T) {
	flags := serveCommand().Flags()
	for name := range strings.FieldsSeq(tritonFlags) {
		if f := flags.Lookup(name); f == nil || f.NoOptDefVal != "" {
			t.Errorf("--%s is missing, or takes no value after a space", name)
		}
	}
}

func TestServeRefusesFlagsThatCannotBeMeant(t *testing.T) {
	for args, want := range map[string]string{
		"--model-namespacing ON":      "a name of its own",
		"--allow-sagemaker=1":         "no SageMaker endpoint",
		"--model-control-mode=manual": "none, poll, explicit or on-demand",
		"--load-model=a":              "needs --model-control-mode",
		"--model-control-mode=EXPLICIT --load-model=* --load-model=a": "the only --load-model",
		"--model-idle-secs=5":                        "on-demand",
		"--model-memory-budget=8G":                   "such as 500MB",
		"--backend-config=default-max-batch-size=-1": "invalid",
		"--model-config-name=../a":                   "no slash",
	} {
		cmd := serveCommand()
		cmd.SetArgs(strings.Fields(args + " --model-store " + t.TempDir() + "/absent"))
		cmd.SetOut(io.Discard)
		cmd.SetErr(io.Discard)
		if err := cmd.Execute(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", args, err, want)
		}
	}
}

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"1000": 1000, "1.5GiB": 3 << 29, "500 MB": 500e6} {
		if got, err := parseSize(text); got != want || err != nil {
			t.Errorf("%s: got %d, %v", text, got, err)
		}
	}
}
