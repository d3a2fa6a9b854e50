package main

import (
	"fmt"
	"strings"

	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
)

// idleFlags are tritonserver's flags that tune what Neso does not have.
const idleFlags = `
	buffer-manager-thread-count cache-directory cuda-memory-pool-byte-size cuda-virtual-address-size enable-peer-access
	grpc-http2-max-ping-strikes grpc-http2-max-pings-without-data grpc-infer-allocation-pool-size grpc-infer-thread-count
	grpc-max-response-pool-size http-thread-count min-supported-compute-capability model-load-gpu-limit
	pinned-memory-pool-byte-size rate-limit rate-limit-resource repoagent-directory
	sagemaker-port sagemaker-safe-port-range sagemaker-thread-count vertex-ai-default-model vertex-ai-port vertex-ai-thread-count`

// refusedFlags would change what is served, or to whom, so they may only be false.
var refusedFlags = map[string]string{
	"allow-sagemaker":   "Neso has no SageMaker endpoint; call its /v2 routes",
	"allow-vertex-ai":   "Neso has no Vertex AI endpoint; call its /v2 routes",
	"model-namespacing": "give each model a name of its own, across all repositories",
}

// foreignFlags defines the rest of tritonserver's flags, so that its command lines work unchanged.
func foreignFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	define := func(name string, set func(string) error) {
		flags.Func(name, "", set)
		flags.Lookup(name).Hidden = true
	}
	for name := range strings.FieldsSeq(idleFlags) {
		define(name, func(value string) error {
			o.Ignored = append(o.Ignored, "--"+name+"="+value)
			return nil
		})
	}
	for name, way := range refusedFlags {
		define(name, func(value string) error {
			var on boolValue
			if err := on.Set(value); err != nil || !bool(on) {
				return err
			}
			return fmt.Errorf("not supported: %s", way)
		})
	}
	return func() error { return nil }
}
