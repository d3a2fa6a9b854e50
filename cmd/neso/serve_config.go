package main

import (
	"fmt"

	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
	"github.com/neso/neso/gateway/starpu"
)

// applyConfig serves the model of a YAML file from dir. The command line wins over the file.
func applyConfig(path, dir string, flags *pflag.FlagSet, o *gateway.Options) error {
	s, err := starpu.Read(path)
	if err != nil {
		return err
	}
	if !flags.Changed("http-port") && !flags.Changed("http-address") {
		s.Flags["allow-http"] = "false" // the file has no port for it, and several such servers may share a machine
	}
	for name, value := range s.Flags {
		if !flags.Changed(name) {
			if err := flags.Set(name, value); err != nil {
				return fmt.Errorf("%s: %w", path, err)
			}
		}
	}
	o.Models.Roots, o.Ignored = []string{dir}, append(o.Ignored, s.Ignored...)
	return s.Write(dir)
}
