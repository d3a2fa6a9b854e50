package main

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// A wire is a way to send a tensor.
type wire string

const (
	httpJSON   wire = "HTTP JSON"
	httpBinary wire = "HTTP binary"
	httpGzip   wire = "HTTP gzip"
	httpShared wire = "HTTP shared memory"
	grpcUnary  wire = "gRPC"
	grpcTLS    wire = "gRPC TLS"
	grpcStream wire = "gRPC stream"
)

func (w wire) isGRPC() bool { return strings.HasPrefix(string(w), "gRPC") }

// A row is one load on one model. Every model returns its input.
type row struct {
	wire     wire
	bytes    int
	inFlight int
	model    string
	// copies above 0 serves that many copies of the model, and calls them in turn.
	copies int
	// remote puts Neso in front of a second Neso that has the model; Triton serves it directly.
	remote bool
	flags  []string // that the feature needs, on both servers
}

func (r row) String() string {
	size := fmt.Sprintf("%d B", r.bytes)
	if r.bytes >= 1e6 {
		size = fmt.Sprintf("%.3g MB", float64(r.bytes)/1e6)
	} else if r.bytes >= 1e3 {
		size = fmt.Sprintf("%.3g kB", float64(r.bytes)/1e3)
	}
	model := r.model
	if r.copies > 0 {
		model = fmt.Sprintf("%d of %s", r.copies, model)
	} else if r.remote {
		model = "remote " + model
	}
	return fmt.Sprintf("%s, %s, %d, %s", r.wire, size, r.inFlight, model)
}

func load(w wire, bytes, inFlight int, model string) row {
	return row{wire: w, bytes: bytes, inFlight: inFlight, model: model}
}

func coreRows() []row {
	return []row{
		load(httpJSON, 64, 1, "echo"), load(httpJSON, 64, 32, "echo_batched"), load(httpJSON, 100e3, 4, "echo"),
		load(httpBinary, 600e3, 4, "echo"), load(httpBinary, 7680e3, 4, "echo"),
		load(grpcUnary, 64, 1, "echo"), load(grpcUnary, 64, 32, "echo_batched"), load(grpcUnary, 600e3, 4, "echo"), load(grpcUnary, 7680e3, 4, "echo"),
		load(httpJSON, 64, 1, "py_echo"), load(grpcUnary, 64, 32, "py_echo"), load(grpcUnary, 64, 32, "py_echo_batched"), load(grpcUnary, 7680e3, 4, "py_echo"),
	}
}

func moreRows(scratch string) ([]row, error) {
	cert, key := filepath.Join(scratch, "cert.pem"), filepath.Join(scratch, "key.pem")
	if out, err := exec.Command("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=localhost", "-out", cert, "-keyout", key).CombinedOutput(); err != nil {
		return nil, fmt.Errorf("openssl: %w: %s", err, out)
	}
	tls := []string{"--grpc-use-ssl=true", "--grpc-server-cert", cert, "--grpc-server-key", key}
	rows := []row{
		load(httpBinary, 64e6, 2, "echo"), load(grpcUnary, 64e6, 2, "echo"),
		load(httpShared, 7680e3, 4, "echo"), load(httpShared, 7680e3, 4, "py_echo"), load(httpGzip, 100e3, 4, "echo"),
		load(grpcStream, 64, 4, "echo"), load(grpcStream, 64, 4, "py_decoupled"), load(grpcStream, 64, 1, "sequence"),
		load(grpcUnary, 64, 32, "ensemble"), load(grpcUnary, 600e3, 4, "ensemble"), load(grpcUnary, 64, 4, "py_caller"),
		load(grpcUnary, 4e3, 32, "bytes"), load(grpcUnary, 4e3, 32, "py_bytes"), load(httpJSON, 64, 1000, "echo_batched"),
		{wire: grpcTLS, bytes: 64, inFlight: 32, model: "echo_batched", flags: tls},
		{wire: grpcTLS, bytes: 600e3, inFlight: 4, model: "echo", flags: tls},
		{wire: grpcUnary, bytes: 4e3, inFlight: 32, model: "py_cached", flags: []string{"--cache-config", "local,size=100000000"}},
		{wire: httpJSON, bytes: 64, inFlight: 32, model: "echo", copies: 100},
		{wire: grpcUnary, bytes: 64, inFlight: 32, model: "echo_batched", remote: true},
	}
	// Sizes from 64 B to 16 MB, drawn afresh so that nothing can be tuned to them.
	for _, r := range []row{load(httpBinary, 0, 4, "echo"), load(grpcUnary, 0, 4, "echo"), load(grpcUnary, 0, 4, "py_echo")} {
		r.bytes = 4 * int(16*math.Pow(2, 18*rand.Float64()))
		rows = append(rows, r)
	}
	return rows, nil
}

// repository returns a folder with the row's model, and those that it calls.
func (r row) repository(scratch string) (dir string, err error) {
	if dir, err = os.MkdirTemp(scratch, "models-"); err != nil {
		return "", err
	}
	names := map[string]string{r.model: r.model, "echo": "echo"}
	if r.model == "py_caller" {
		names["py_echo"] = "py_echo"
	}
	for n := range r.copies {
		names[fmt.Sprint(r.model, n)] = r.model
	}
	for name, source := range names {
		if err := os.CopyFS(filepath.Join(dir, name), os.DirFS(filepath.Join(modelsDir, source))); err != nil {
			return "", err
		}
	}
	return dir, nil
}

const modelsDir = "perf/bench/peers/models"
