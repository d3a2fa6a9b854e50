package main

import (
	"cmp"
	"errors"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
)

func init() { root.AddCommand(serveCommand()) }

// A flagGroup defines some of serve's flags, and returns what completes the options once they are parsed.
type flagGroup func(*pflag.FlagSet, *gateway.Options) (finish func() error)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "serve", Short: "Serve model repositories; takes tritonserver's flags", Args: cobra.NoArgs}
	var o gateway.Options
	finish := serveFlags(cmd.Flags(), &o)
	config := cmd.Flags().String("config", "", "serve the TorchScript model that this YAML `file` describes")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *config != "" {
			dir, err := os.MkdirTemp("", "neso-config-")
			if err != nil {
				return err
			}
			defer os.RemoveAll(dir)
			if err := applyConfig(*config, dir, cmd.Flags(), &o); err != nil {
				return err
			}
		}
		if err := finish(); err != nil {
			return err
		}
		return gateway.Serve(cmd.Context(), o)
	}
	return cmd
}

func serveFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	var finishers []func() error
	for _, group := range []flagGroup{networkFlags, observeFlags, backendFlags, deviceFlags, cacheFlags, modelFlags, lifeFlags, foreignFlags} {
		finishers = append(finishers, group(flags, o))
	}
	return func() error {
		for _, finish := range finishers {
			if err := finish(); err != nil {
				return err
			}
		}
		return nil
	}
}

func lifeFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	flags.StringVar(&o.Name, "id", "neso", "the `name` that the server gives in its metadata")
	exitOnError := tritonBool(flags, "exit-on-error", true, "exit if a model fails to load at start")
	strict := tritonBool(flags, "strict-readiness", true, "be ready only while every model is")
	timeout := seconds(flags, "exit-timeout-secs", 30, "how long requests may take to finish at shutdown")
	delay := seconds(flags, "exit-delay-secs", 0, "how long to go on serving, but not ready, after the order to stop")
	shareHTTP := tritonBool(flags, "reuse-http-port", false, "let other servers listen on the HTTP port too")
	shareGRPC := tritonBool(flags, "reuse-grpc-port", false, "let other servers listen on the gRPC port too")
	return func() error {
		o.ExitOnError, o.Models.LaxReadiness, o.ExitTimeout, o.ExitDelay = *exitOnError, !*strict, timeout(), delay()
		o.SharedPorts = map[string]bool{"HTTP": *shareHTTP, "gRPC": *shareGRPC}
		return nil
	}
}

// seconds defines a flag that is a whole number of seconds.
func seconds(flags *pflag.FlagSet, name string, value uint32, usage string) func() time.Duration {
	n := flags.Uint32(name, value, usage+", in `seconds`")
	return func() time.Duration { return time.Duration(*n) * time.Second }
}

// endpoint defines a transport's three flags, and returns a function that gives its address, or "" if it is off.
func endpoint(flags *pflag.FlagSet, name string, defaultPort uint16) func() string {
	allow := tritonBool(flags, "allow-"+name, true, "serve "+name)
	host := flags.String(name+"-address", cmp.Or(os.Getenv("NESO_ADDRESS"), "127.0.0.1"), "the `address` to listen on; 0.0.0.0 admits other machines")
	port := flags.Uint16(name+"-port", defaultPort, "the `port` to listen on")
	return func() string {
		if !*allow {
			return ""
		}
		return net.JoinHostPort(strings.Trim(*host, "[]"), strconv.Itoa(int(*port)))
	}
}

// tritonBool defines a boolean flag that takes a value, after "=" or a space.
func tritonBool(flags *pflag.FlagSet, name string, value bool, usage string) *bool {
	flags.Var((*boolValue)(&value), name, usage)
	return &value
}

type boolValue bool

func (b *boolValue) String() string { return strconv.FormatBool(bool(*b)) }

func (b *boolValue) Type() string { return "true|false" }

func (b *boolValue) Set(text string) error {
	switch strings.ToLower(text) {
	case "true", "on", "1":
		*b = true
	case "false", "off", "0":
		*b = false
	default:
		return errors.New("expected true, on, 1, false, off or 0")
	}
	return nil
}
