package guard

import (
	"crypto/tls"
	"crypto/x509"
	"fmt"

	"github.com/neso/neso/internal/textfile"
)

// ServerTLS reads a server's PEM files. With a rootFile, clients must show a certificate that it vouches for.
func ServerTLS(certFile, keyFile, rootFile string) (*tls.Config, error) {
	cert, err := textfile.Read(certFile)
	if err != nil {
		return nil, err
	}
	key, err := textfile.Read(keyFile)
	if err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certFile, keyFile, err)
	}
	config := &tls.Config{Certificates: []tls.Certificate{pair}}
	if rootFile == "" {
		return config, nil
	}
	roots, err := textfile.Read(rootFile)
	if err != nil {
		return nil, err
	}
	config.ClientAuth, config.ClientCAs = tls.RequireAndVerifyClientCert, x509.NewCertPool()
	if !config.ClientCAs.AppendCertsFromPEM(roots) {
		return nil, fmt.Errorf("%s holds no PEM certificate", rootFile)
	}
	return config, nil
}
