package main

import (
	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
)

func backendFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	flags.StringVar(&o.Models.Env.LibraryDir, "backend-directory", "", "a `folder` to search first for ONNX Runtime's and OpenVINO's libraries")
	return func() error { return nil }
}
