package main

import (
	"errors"
	"time"

	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
)

func modelFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	flags.StringArrayVar(&o.Models.Roots, "model-repository", nil, "a `folder` of models; may be repeated")
	strict := flags.Bool("disable-auto-complete-config", false, "do not complete configs from model files")
	exitOnError := tritonBool(flags, "exit-on-error", true, "exit if a model fails to load at start")
	exitSeconds := flags.Int("exit-timeout-secs", 30, "how long requests may take to finish at shutdown")
	return func() error {
		if len(o.Models.Roots) == 0 {
			return errors.New("--model-repository is required; `neso add yolo11n --model-repository DIR` makes one")
		}
		o.Models.Env.AutoComplete, o.ExitOnError, o.ExitTimeout = !*strict, *exitOnError, time.Duration(*exitSeconds)*time.Second
		return nil
	}
}
