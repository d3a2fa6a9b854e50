package main

import (
	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
)

func deviceFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	return func() error { return nil }
}
