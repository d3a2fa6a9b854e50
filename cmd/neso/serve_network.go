package main

import (
	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
)

func networkFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	flags.IntVar(&o.Network.HTTPMaxBody, "http-max-input-size", 64<<20, "the most `bytes` in an HTTP request's body")
	httpAddress, grpcAddress := endpoint(flags, "http", 8000), endpoint(flags, "grpc", 8001)
	return func() error {
		o.Network.HTTPAddress, o.Network.GRPCAddress = httpAddress(), grpcAddress()
		return nil
	}
}
