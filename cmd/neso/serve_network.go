package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
	"github.com/neso/neso/gateway/guard"
	"github.com/neso/neso/gateway/rpc"
)

func networkFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	n := &o.Network
	httpAddress, grpcAddress := endpoint(flags, "http", 8000), endpoint(flags, "grpc", 8001)
	allowSharedMemory := tritonBool(flags, "allow-client-shm", false, "let clients register system shared memory")
	flags.IntVar(&n.HTTP.MaxBody, "http-max-input-size", 64<<20, "the most `bytes` in an HTTP request's body, as sent and once decompressed")
	flags.IntVar(&n.GRPC.MaxMessage, "grpc-max-input-size", 512<<20, "the most `bytes` in a gRPC request, as sent and once decompressed")
	flags.Int64Var(&n.Guard.MaxRequests, "max-requests-in-flight", 32768, "refuse requests beyond this `count`")
	flags.Int64Var(&n.Guard.MaxBytes, "max-bytes-in-flight", 2<<30, "refuse requests while those in flight hold this many `bytes`")
	timeout := flags.Duration("client-timeout", 2*time.Minute, "how long a client may take to send a request or to read a response")
	finishers := []func() error{
		guardFlags(flags, &n.Guard),
		grpcFlags(flags, &n.GRPC),
		headerFlags(flags, &n.HTTP.HeaderRules, "http", "http-restricted-api", ""),
		headerFlags(flags, &n.GRPC.HeaderRules, "grpc", "grpc-restricted-protocol", "triton-grpc-protocol-"),
		tlsFlags(flags, &n.HTTP.TLS, "http"),
		tlsFlags(flags, &n.GRPC.TLS, "grpc"),
	}
	return func() (err error) {
		n.HTTP.Address, n.GRPC.Address, n.AllowSharedMemory = httpAddress(), grpcAddress(), *allowSharedMemory
		n.HTTP.Timeout, n.GRPC.Timeout = *timeout, *timeout
		for _, name := range []string{"http-max-input-size", "grpc-max-input-size", "max-requests-in-flight", "max-bytes-in-flight", "client-timeout"} {
			if value := flags.Lookup(name).Value.String(); value[0] == '-' || value[0] == '0' {
				return fmt.Errorf("--%s must be above 0, got %s", name, value)
			}
		}
		for _, finish := range finishers {
			err = errors.Join(err, finish())
		}
		return err
	}
}

// keyVariable holds an API key, which a flag would show to every user of the machine.
const keyVariable = "NESO_API_KEY"

func guardFlags(flags *pflag.FlagSet, o *guard.Options) func() error {
	keyFile := flags.String("api-key-file", "", "demand one of the keys in this `file`, which has one a line, or the key in "+keyVariable)
	flags.StringSliceVar(&o.Hosts, "allowed-host", nil, "a `name`, beside localhost, by which the server may be called; * is any, as is none off loopback")
	flags.StringSliceVar(&o.Origins, "cors-origin", nil, "let web pages from this `origin`, such as https://example.com, call the server; * is any")
	return func() (err error) {
		for i, origin := range o.Origins {
			o.Origins[i] = strings.TrimSuffix(origin, "/")
			if u, err := url.Parse(o.Origins[i]); origin != "*" && (err != nil || u.Host == "" || u.Path != "") {
				return fmt.Errorf("--cors-origin: expected a scheme and host such as https://example.com, got %q", origin)
			}
		}
		if flags.Changed("api-key-file") { // an empty name, from an unset variable, must not leave the server open
			if o.Keys, err = guard.ReadKeys(*keyFile); err != nil {
				return fmt.Errorf("--api-key-file: %w", err)
			}
		}
		if key := strings.TrimSpace(os.Getenv(keyVariable)); key != "" {
			if err := o.Keys.Add(key); err != nil {
				return fmt.Errorf("%s: %w", keyVariable, err)
			}
		}
		return nil
	}
}

func grpcFlags(flags *pflag.FlagSet, o *rpc.Options) func() error {
	milliseconds := func(d *time.Duration, name string, value time.Duration, usage string) {
		*d = value
		flags.Var((*millisecondsValue)(d), name, usage)
	}
	milliseconds(&o.Keepalive.Time, "grpc-keepalive-time", 2*time.Hour, "ping a connection that has been silent this long")
	milliseconds(&o.Keepalive.Timeout, "grpc-keepalive-timeout", 20*time.Second, "close a connection whose ping goes unanswered this long")
	milliseconds(&o.Keepalive.MaxConnectionAge, "grpc-max-connection-age", 0, "ask clients to reconnect after this long; 0 is never")
	milliseconds(&o.Keepalive.MaxConnectionAgeGrace, "grpc-max-connection-age-grace", 0, "how long an aged connection's calls may then last; 0 is for ever")
	milliseconds(&o.Pings.MinTime, "grpc-http2-min-recv-ping-interval-without-data", 0, "close a connection whose client pings more often than this")
	idlePings := tritonBool(flags, "grpc-keepalive-permit-without-calls", true, "let clients ping a connection that has no calls")
	level := flags.String("grpc-infer-response-compression-level", "none", "low, medium or high compresses inference responses with gzip")
	return func() error {
		index := slices.Index([]string{"none", "low", "medium", "high"}, strings.ToLower(*level))
		if index < 0 {
			return fmt.Errorf("--grpc-infer-response-compression-level: expected none, low, medium or high, got %q", *level)
		}
		o.Compress, o.Pings.PermitWithoutStream = index > 0, *idlePings
		return nil
	}
}

type millisecondsValue time.Duration

func (m *millisecondsValue) String() string {
	return strconv.FormatInt(time.Duration(*m).Milliseconds(), 10)
}

func (m *millisecondsValue) Type() string { return "ms" }

func (m *millisecondsValue) Set(text string) error {
	n, err := strconv.ParseUint(text, 10, 32)
	*m = millisecondsValue(time.Duration(n) * time.Millisecond)
	return err
}

func headerFlags(flags *pflag.FlagSet, o *guard.HeaderRules, transport, restrictFlag, prefix string) func() error {
	rules := flags.StringArray(restrictFlag, nil, "`API[,API]:KEY=VALUE` demands the header "+prefix+"KEY for those APIs")
	pattern := flags.String(transport+"-header-forward-pattern", "", "headers whose names match this `regexp` become request parameters")
	return func() (err error) {
		if o.Restricted, err = guard.ParseRestrictions(*rules, prefix); err != nil {
			return fmt.Errorf("--%s: %w", restrictFlag, err)
		}
		if *pattern != "" {
			if o.Forward, err = regexp.Compile("(?i)" + *pattern); err != nil {
				return fmt.Errorf("--%s-header-forward-pattern: %w", transport, err)
			}
		}
		return nil
	}
}

func tlsFlags(flags *pflag.FlagSet, config **tls.Config, transport string) func() error {
	on := tritonBool(flags, transport+"-use-ssl", false, "serve "+transport+" over TLS")
	mutual := tritonBool(flags, transport+"-use-ssl-mutual", false, "serve "+transport+" over TLS, and demand a certificate of each client")
	cert := flags.String(transport+"-server-cert", "", "the PEM `file` with the server's certificate chain")
	key := flags.String(transport+"-server-key", "", "the PEM `file` with the server's private key")
	root := flags.String(transport+"-root-cert", "", "the PEM `file` with the authorities that vouch for clients")
	return func() (err error) {
		// As in Triton, naming the mutual flag at all turns TLS on.
		switch secure := *on || flags.Changed(transport+"-use-ssl-mutual"); {
		case !secure && *cert != "" && !flags.Changed(transport+"-use-ssl"):
			return fmt.Errorf("--%[1]s-server-cert does nothing without --%[1]s-use-ssl=true", transport)
		case !secure:
			return nil
		case *cert == "" || *key == "":
			return fmt.Errorf("TLS needs --%[1]s-server-cert and --%[1]s-server-key", transport)
		case *mutual && *root == "":
			return fmt.Errorf("--%[1]s-use-ssl-mutual needs --%[1]s-root-cert", transport)
		case !*mutual:
			*root = ""
		}
		*config, err = guard.ServerTLS(*cert, *key, *root)
		return err
	}
}
