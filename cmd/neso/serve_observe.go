package main

import (
	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
)

func observeFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	address := endpoint(flags, "metrics", 8002)
	return func() error {
		o.Observe.Address = address()
		return nil
	}
}
