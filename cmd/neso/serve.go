package main

import (
	"errors"
	"log/slog"
	"net"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
)

func serveCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "serve", Short: "Serve model repositories; takes tritonserver's flags", Args: cobra.NoArgs}
	var o gateway.Options
	flags := cmd.Flags()
	flags.StringArrayVar(&o.Repositories, "model-repository", nil, "a `folder` of models; may be repeated")
	flags.StringVar(&o.LibraryDir, "backend-directory", "", "a `folder` to search first for ONNX Runtime's and OpenVINO's libraries")
	flags.IntVar(&o.HTTPMaxBody, "http-max-input-size", 64<<20, "the most `bytes` in an HTTP request's body")
	strict := flags.Bool("disable-auto-complete-config", false, "do not complete configs from model files")
	exitOnError := tritonBool(flags, "exit-on-error", true, "exit if a model fails to load at start")
	exitSeconds := flags.Int("exit-timeout-secs", 30, "how long requests may take to finish at shutdown")
	httpAddress, grpcAddress := endpoint(flags, "http", 8000), endpoint(flags, "grpc", 8001)
	endpoint(flags, "metrics", 8002)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if len(o.Repositories) == 0 {
			return errors.New("--model-repository is required; `neso add yolo11n --model-repository DIR` makes one")
		}
		o.HTTPAddress, o.GRPCAddress = httpAddress(), grpcAddress()
		o.AutoComplete, o.ExitOnError, o.ExitTimeout = !*strict, *exitOnError, time.Duration(*exitSeconds)*time.Second
		o.Log = slog.New(slog.NewTextHandler(os.Stderr, nil))
		return gateway.Serve(cmd.Context(), o)
	}
	return cmd
}

// endpoint defines a transport's three flags, and returns a function that gives its address, or "" if it is off.
func endpoint(flags *pflag.FlagSet, name string, defaultPort uint16) func() string {
	allow := tritonBool(flags, "allow-"+name, true, "serve "+name)
	host := flags.String(name+"-address", "127.0.0.1", "the `address` to listen on; 0.0.0.0 admits other machines")
	port := flags.Uint16(name+"-port", defaultPort, "the `port` to listen on")
	return func() string {
		if !*allow {
			return ""
		}
		return net.JoinHostPort(*host, strconv.Itoa(int(*port)))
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
