package kserve

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"os"

	"github.com/neso/neso/internal/textfile"
)

// LoadTLS returns a TLS config from PEM or DER files. Without a CA file it trusts
// the system's authorities; without a certificate and key it presents none.
func LoadTLS(caFile, certFile, keyFile string) (*tls.Config, error) {
	config := &tls.Config{}
	if caFile != "" {
		text, err := readPEM(caFile, "CERTIFICATE")
		if err != nil {
			return nil, err
		}
		if config.RootCAs = x509.NewCertPool(); !config.RootCAs.AppendCertsFromPEM(text) {
			return nil, fmt.Errorf("%s holds no certificate", caFile)
		}
	}
	if certFile == "" && keyFile == "" {
		return config, nil
	}
	cert, certErr := readPEM(certFile, "CERTIFICATE")
	key, keyErr := readPEM(keyFile, "PRIVATE KEY")
	pair, err := tls.X509KeyPair(cert, key)
	if unread := errors.Join(certErr, keyErr); unread != nil {
		err = unread
	}
	if err != nil {
		return nil, fmt.Errorf("client certificate %q with key %q: %w", certFile, keyFile, err)
	}
	config.Certificates = []tls.Certificate{pair}
	return config, nil
}

// readPEM returns a PEM file's text, or a DER file as a PEM block of the given type.
func readPEM(path, blockType string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if rest, notDER := asn1.Unmarshal(data, new(asn1.RawValue)); err == nil && notDER == nil && len(rest) == 0 {
		return pem.EncodeToMemory(&pem.Block{Type: blockType, Bytes: data}), nil
	}
	return textfile.Read(path)
}
