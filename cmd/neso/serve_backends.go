package main

import (
	"time"

	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
)

func backendFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	flags.StringVar(&o.Models.Env.LibraryDir, "backend-directory", "", "a `folder` to search first for ONNX Runtime's and OpenVINO's libraries")
	flags.StringVar(&o.Models.Env.Python, "python", "", "the `interpreter` for Python models that name no environment (default: python3 on the PATH)")
	flags.DurationVar(&o.Models.Env.HangLimit, "hang-limit", 10*time.Minute, "restart a worker that runs a batch this long with no response; 0 for never")
	return func() error { return nil }
}
