package analyzer

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/spf13/pflag"

	"github.com/neso/neso/clients/kserve"
)

// A connection says how to reach the server.
type connection struct {
	url         string
	grpc        bool
	headers     http.Header
	timeout     time.Duration
	compression string

	grpcTLS                bool
	grpcFiles, httpsFiles  struct{ ca, cert, key string }
	verifyPeer, verifyHost int
}

func (c *connection) flags(f *pflag.FlagSet) {
	c.headers = http.Header{}
	choose(f, "grpc-compression-algorithm", "", "compress gRPC requests", func(v string) { c.compression = v }, "none", "gzip", "deflate")
	f.BoolVar(&c.grpcTLS, "ssl-grpc-use-ssl", false, "use TLS for gRPC")
	f.StringVar(&c.grpcFiles.ca, "ssl-grpc-root-certifications-file", "", "a PEM `file` of authorities to trust")
	f.StringVar(&c.grpcFiles.cert, "ssl-grpc-certificate-chain-file", "", "the client's certificate, a PEM `file`")
	f.StringVar(&c.grpcFiles.key, "ssl-grpc-private-key-file", "", "its key, a PEM `file`")
	f.StringVar(&c.httpsFiles.ca, "ssl-https-ca-certificates-file", "", "a PEM `file` of authorities to trust")
	f.StringVar(&c.httpsFiles.cert, "ssl-https-client-certificate-file", "", "the client's certificate, a PEM or DER `file`")
	f.StringVar(&c.httpsFiles.key, "ssl-https-private-key-file", "", "its key, a PEM or DER `file`")
	choose(f, "ssl-https-client-certificate-type", "", "no effect: either is read", func(string) {}, "pem", "der")
	choose(f, "ssl-https-private-key-type", "", "no effect: either is read", func(string) {}, "pem", "der")
	number(f, &c.verifyPeer, "ssl-https-verify-peer", "", 1, 0, 1, "0 accepts a certificate from any authority")
	number(f, &c.verifyHost, "ssl-https-verify-host", "", 2, 0, 2, "0 accepts a certificate for any host")
}

func (c *connection) addHeader(text string) error {
	name, value, ok := strings.Cut(text, ":")
	if !ok {
		return errors.New("expected name:value")
	}
	c.headers.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	return nil
}

func (c *connection) setTimeout(text string) (err error) {
	if c.timeout, err = time.ParseDuration(text); err != nil || c.timeout < 0 {
		return errors.New("expected a time with its unit, such as 500ms or 30s")
	}
	return nil
}

// address returns the server's URL. A flag that names a TLS file implies TLS, so that nothing goes in the clear by mistake.
func (c *connection) address() string {
	scheme, port, secure := "http", "8000", c.httpsFiles.ca+c.httpsFiles.cert != ""
	if c.grpc {
		scheme, port, secure = "grpc", "8001", c.grpcTLS || c.grpcFiles.ca+c.grpcFiles.cert != ""
	}
	given, rest, ok := strings.Cut(cmp.Or(c.url, "localhost:"+port), "://")
	if !ok {
		given, rest = "", given
	}
	if secure || given == "https" || given == "grpcs" {
		scheme += "s"
	}
	return scheme + "://" + rest
}

// tls returns nil for a connection in the clear.
func (c *connection) tls() (*tls.Config, error) {
	switch scheme, _, _ := strings.Cut(c.address(), ":"); scheme {
	case "grpcs":
		return kserve.LoadTLS(c.grpcFiles.ca, c.grpcFiles.cert, c.grpcFiles.key)
	case "https":
		config, err := kserve.LoadTLS(c.httpsFiles.ca, c.httpsFiles.cert, c.httpsFiles.key)
		if err == nil && (c.verifyPeer == 0 || c.verifyHost == 0) {
			c.relax(config)
		}
		return config, err
	}
	return nil, nil
}

// relax skips one of the two checks, or both, as curl does.
func (c *connection) relax(config *tls.Config) {
	config.InsecureSkipVerify = true
	config.VerifyConnection = func(state tls.ConnectionState) (err error) {
		leaf := state.PeerCertificates[0]
		if c.verifyPeer != 0 {
			chain := x509.VerifyOptions{Roots: config.RootCAs, Intermediates: x509.NewCertPool()}
			for _, cert := range state.PeerCertificates[1:] {
				chain.Intermediates.AddCert(cert)
			}
			_, err = leaf.Verify(chain)
		} else if c.verifyHost != 0 {
			err = leaf.VerifyHostname(c.host())
		}
		return err
	}
}

func (c *connection) host() string {
	u, err := url.Parse(c.address())
	if err != nil {
		return ""
	}
	return u.Hostname()
}

func (c *connection) dial(options ...kserve.Option) (*kserve.Client, error) {
	config, err := c.tls()
	if err != nil {
		return nil, err
	}
	options = append(options, kserve.WithTLS(config))
	for name, values := range c.headers {
		for _, value := range values {
			options = append(options, kserve.WithHeader(name, value))
		}
	}
	if c.compression != "none" {
		options = append(options, kserve.WithCompression(c.compression))
	}
	return kserve.Dial(c.address(), options...)
}
