package llm

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/neso/neso/perf/load"
)

type sweep struct {
	Options
	secrets *redactor
	machine machine
	address *url.URL
	client  *client
	results *results
	log     io.Writer
	words   map[int]int // in a prompt, by its tokens
}

// Sweep measures each combination that o.LogDir does not hold yet. One that
// fails is left for the next run, and the rest go on while the server is up.
func Sweep(ctx context.Context, o Options) error {
	s := &sweep{Options: o, secrets: o.secrets(), machine: readMachine(root), words: map[int]int{}}
	if err := s.run(ctx); err != nil {
		return errors.New(s.secrets.redact(err.Error()))
	}
	return nil
}

func (s *sweep) run(ctx context.Context) error {
	points, err := s.points()
	if err != nil {
		return err
	}
	if s.address, err = s.Options.address(); err != nil {
		return err
	}
	if s.client, err = s.Options.client(s.address, s.secrets); err != nil {
		return err
	}
	defer s.client.http.CloseIdleConnections()
	command, environment, err := s.command(s.machine)
	if err != nil {
		return err
	}
	if s.results, err = openResults(s.LogDir, s.Settings, s.machine, s.secrets); err != nil {
		return err
	}
	defer s.results.close()
	file, err := os.OpenFile(s.results.path(clientLog), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o666)
	if err != nil {
		return err
	}
	defer file.Close()
	s.log = &redactingWriter{redactor: s.secrets, to: io.MultiWriter(file, s.Out)}

	left := slices.DeleteFunc(slices.Clone(points), s.results.has)
	s.printf("%s: %s at %s, %d of %d combinations to run", time.Now().Format(time.DateTime), s.Model, s.address, len(left), len(points))
	s.printf("This machine: %s (%s); threads of each NUMA node: %s", s.machine.Processor, s.machine.Optimizations, strings.Join(s.machine.Nodes, " | "))
	if len(left) > 0 {
		err = s.serveAndMeasure(ctx, command, environment, left)
	}
	if err != nil {
		fmt.Fprintln(file, s.secrets.redact(err.Error()))
	}
	if len(s.results.rows) == 0 {
		return err
	}
	s.printf("Results: %s and %s", s.results.path(resultsFile), s.results.path(reportFile))
	return errors.Join(err, s.page().WriteFile(s.results.path(reportFile)))
}

func (s *sweep) printf(format string, args ...any) { fmt.Fprintf(s.log, format+"\n", args...) }

func (s *sweep) serveAndMeasure(ctx context.Context, command, environment []string, points []point) error {
	if command == nil {
		name, err := s.client.api.describe(ctx, s.client)
		if err != nil {
			return fmt.Errorf("the server at %s is not ready (--cpus_bind auto would start one): %w", s.address, err)
		}
		return s.measureAll(ctx, points, s.labels(name, math.NaN()))
	}
	if conn, err := net.DialTimeout("tcp", s.address.Host, time.Second); err == nil {
		conn.Close()
		return fmt.Errorf("a server already listens on %s; stop it, choose another --port, or leave out the flags that start one to measure it as it is", s.address.Host)
	}
	s.printf("Starting %s", s.secrets.command(command))
	free := memoryGB(root, "MemAvailable")
	server, err := startServer(ctx, command, environment, s.results.path(serverLog), s.secrets)
	if err != nil {
		return err
	}
	defer server.stop()
	name, err := server.await(s.client, s.StartTimeout)
	if err != nil {
		return err
	}
	return s.measureAll(server.running, points, s.labels(name, max(0, free-memoryGB(root, "MemAvailable"))))
}

// labels returns the cells that all rows share.
func (s *sweep) labels(runtime string, ramGB float64) row {
	known := func(n int) string {
		if n == 0 {
			return absent
		}
		return strconv.Itoa(n)
	}
	labels := row{
		"Runtime": s.secrets.redact(runtime), "Optimizations": absent, "TP": known(s.TP), "Model": s.Model, ramColumn: cell(ramGB),
		"Number of Deployments": known(s.Deployments), "Cores per Deployment": known(s.CoresPerDeployment),
	}
	if host := s.address.Hostname(); host == "localhost" || net.ParseIP(host).IsLoopback() {
		labels["Optimizations"] = s.machine.Optimizations
	}
	return labels
}

func (s *sweep) measureAll(ctx context.Context, points []point, labels row) error {
	failed := 0
	for i, p := range points {
		s.printf("\n[%d/%d] concurrency %d, input length %d, output length %d", i+1, len(points), p.concurrency, p.input, p.output)
		m, err := s.measure(ctx, p)
		if err != nil && ctx.Err() == nil {
			s.printf("Failed: %v", err)
			if _, err = s.client.api.describe(ctx, s.client); err == nil {
				failed++
				continue
			}
		}
		if err != nil {
			return fmt.Errorf("%w; run the same command to measure the %d combinations that are left", cmp.Or(context.Cause(ctx), err), len(points)-i+failed)
		}
		measured := maps.Clone(labels)
		measured[concurrencyColumn], measured[inputColumn], measured[outputColumn] = strconv.Itoa(p.concurrency), strconv.Itoa(p.input), strconv.Itoa(p.output)
		for _, f := range figures {
			if f.of != nil {
				measured[f.name] = cell(f.of(m))
			}
		}
		if err := s.results.add(measured); err != nil {
			return err
		}
		s.summarize(measured, m)
	}
	if failed > 0 {
		return fmt.Errorf("%d of %d combinations failed, as %s says; the same command tries them again", failed, len(points), s.results.path(clientLog))
	}
	return nil
}

func (s *sweep) measure(ctx context.Context, p point) (_ *measurement, err error) {
	if s.words[p.input] == 0 {
		if s.words[p.input], err = s.client.calibrate(ctx, p.input); err != nil {
			return nil, err
		}
	}
	if s.NumWarmups > 0 {
		if _, err := s.client.measure(ctx, load.Plan{InFlight: p.concurrency, Requests: s.NumWarmups}, s.words[p.input], p.output); err != nil {
			return nil, err
		}
	}
	plan := load.Plan{InFlight: p.concurrency, Requests: s.NumPrompts}
	if s.RequestRate > 0 {
		plan.Pacer = load.Poisson(s.RequestRate, 1)
	}
	return s.client.measure(ctx, plan, s.words[p.input], p.output)
}

func (s *sweep) summarize(r row, m *measurement) {
	s.printf("  %d requests in %.2f s: %s requests/s, %s output tokens/s", len(m.e2e), m.Duration().Seconds(), r["Request Throughput"], r["Output Token Throughput"])
	s.printf("  Tokens a request: %s in, %s out", r["Mean Input Tokens"], r["Mean Output Tokens"])
	for _, name := range []string{"TTFT", "TPOT", "ITL"} {
		s.printf("  %-4s (ms): mean %s, median %s, p99 %s", name, r["Mean "+name], r["P50 "+name], r["P99 "+name])
	}
	for _, f := range m.Failures {
		s.printf("  %d failed: %v", f.Count, f.First)
	}
}
