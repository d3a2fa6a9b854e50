package wire

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"

	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/tests/harness"
)

// identity returns a self-signed certificate for 127.0.0.1, and its two files as Windows would save them.
func identity(t *testing.T) (pair tls.Certificate, certFile, keyFile string) {
	public, private, err := ed25519.GenerateKey(nil)
	must(t, err)
	template := &x509.Certificate{IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour)}
	cert, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	must(t, err)
	key, err := x509.MarshalPKCS8PrivateKey(private)
	must(t, err)
	leaf, err := x509.ParseCertificate(cert)
	must(t, err)
	text := func(kind string, der []byte) string {
		return "\uFEFF" + strings.ReplaceAll(string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})), "\n", "\r\n")
	}
	dir := harness.Files(t, map[string]string{"cert": text("CERTIFICATE", cert), "key": text("PRIVATE KEY", key)})
	return tls.Certificate{Certificate: [][]byte{cert}, PrivateKey: private, Leaf: leaf}, dir + "/cert", dir + "/key"
}

func TestTLSOnBothTransports(t *testing.T) {
	t.Parallel()
	server, certFile, keyFile := identity(t)
	friend, rootFile, _ := identity(t)
	stranger, _, _ := identity(t)
	roots := x509.NewCertPool()
	roots.AddCert(server.Leaf)
	for _, mode := range []string{"use-ssl", "use-ssl-mutual"} {
		ports, err := launch.FreePorts(2)
		must(t, err)
		cmd := exec.CommandContext(t.Context(), harness.Program(t, "neso"), "serve", "--model-repository", repository(t), "--allow-metrics=false")
		for i, transport := range []string{"http", "grpc"} {
			for name, value := range map[string]any{"port": ports[i], mode: true, "server-cert": certFile, "server-key": keyFile, "root-cert": rootFile} {
				cmd.Args = append(cmd.Args, fmt.Sprintf("--%s-%s=%v", transport, name, value))
			}
		}
		must(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() }) // the test's context has killed it
		// answers counts the transports that run an inference for a client with the given certificate.
		answers := func(cert tls.Certificate) (count int) {
			config := &tls.Config{RootCAs: roots, GetClientCertificate: func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return &cert, nil }}
			web := http.Client{Transport: &http.Transport{TLSClientConfig: config, DisableKeepAlives: true}}
			if resp, err := web.Post(fmt.Sprintf("https://127.0.0.1:%d%s", ports[0], echoPath), "", strings.NewReader(oneByte)); err == nil {
				if resp.Body.Close(); resp.StatusCode == http.StatusOK {
					count++
				}
			}
			_, client := dial(t, fmt.Sprint("127.0.0.1:", ports[1]), grpc.WithTransportCredentials(credentials.NewTLS(config)))
			if _, err := client.ModelInfer(t.Context(), request("echo", 1)); err == nil {
				count++
			}
			return count
		}
		eventually(t, "both transports answer", func() bool { return answers(friend) == 2 })
		want := map[string]int{"use-ssl": 2, "use-ssl-mutual": 0}[mode]
		if none, other := answers(tls.Certificate{}), answers(stranger); none != want || other != want {
			t.Errorf("%s: %d transports answered a client with no certificate, and %d a stranger; want %d", mode, none, other, want)
		}
		_, plain := dial(t, fmt.Sprint("127.0.0.1:", ports[1]))
		if _, err := plain.ModelInfer(t.Context(), request("echo", 1)); err == nil {
			t.Errorf("%s: gRPC answered in plain text", mode)
		}
	}
}
