package main

import (
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
)

func TestAnIPv6AddressMayHaveBrackets(t *testing.T) {
	for _, host := range []string{"::1", "[::1]"} {
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		address := endpoint(flags, "grpc", 8001)
		if err := flags.Set("grpc-address", host); err != nil || address() != "[::1]:8001" {
			t.Errorf("%s: got %q and %v", host, address(), err)
		}
	}
}

// FuzzServeFlags covers the flags that have a syntax of their own. What they accept must be fit to serve with.
func FuzzServeFlags(f *testing.F) {
	examples := []string{
		"http-restricted-api=trace,logging:admin=x", "cors-origin=https://example.com", "grpc-keepalive-time=100", "client-timeout=1.5s",
		"metrics-config=summary_quantiles=0.5:0.05,0.9:0.01", "trace-config=opentelemetry,resource=a=b", "trace-config=level=TIMESTAMPS",
		"log-verbose=on", "core-ranges=0 0-0", "host-policy=a,cpu-cores=0", "cache-config=local,size=1024",
		"model-memory-budget=1.5GiB", "backend-config=python,default-max-batch-size=8",
	}
	for i, example := range examples {
		_, value, _ := strings.Cut(example, "=")
		f.Add(uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		var o gateway.Options
		flags := pflag.NewFlagSet("", pflag.ContinueOnError)
		finish := serveFlags(flags, &o)
		example := examples[int(which)%len(examples)]
		name, usual, _ := strings.Cut(example, "=")
		err := flags.Parse([]string{"--model-repository=models", "--model-control-mode=on-demand", "--" + name, value})
		if err == nil {
			err = finish()
		}
		if err != nil && value == usual {
			t.Errorf("--%s: %v", example, err)
		}
		if err == nil && (o.Network.HTTP.Timeout <= 0 || o.Network.GRPC.Keepalive.Time < 0 || o.Models.MemoryBudget < 0 || o.Models.DefaultBatch["python"] < 0) {
			t.Errorf("--%s %q gives %+v", name, value, o)
		}
	})
}
