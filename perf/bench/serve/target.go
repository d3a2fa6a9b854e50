package main

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/neso/neso/perf/launch"
)

// A target is one server, set up for one row.
type target struct {
	*payload
	servers []*launch.Server // the last takes the load
	program string
	scratch string
	rate    float64 // of the last run, to size the next
	// pace, if above 0, is the number of calls a second to make, in place of as many as possible.
	pace    float64
	startUp time.Duration
}

// A result is in requests a second, milliseconds, microseconds a request and MiB.
type result struct{ rate, p50, p99, cpu, memory float64 }

func start(ctx context.Context, scratch, program string, ours bool, r row) (t *target, err error) {
	t = &target{program: program, scratch: scratch}
	if t.payload, err = newPayload(r); err != nil {
		return nil, err
	}
	repository, err := r.repository(scratch)
	flags := slices.Clone(r.flags)
	if ours && r.wire == httpShared {
		flags = append(flags, "--allow-client-shm=true") // the peer is older than this flag
	} else if !ours && r.model == "py_cached" {
		caches, _ := filepath.Glob(*peers + "/lib/*/site-packages/pytriton/tritonserver/caches")
		flags = append(flags, "--cache-directory="+filepath.Join(caches...))
	}
	err = errors.Join(err, t.add(ctx, program, repository, flags...))
	if err == nil && ours && r.remote {
		err = t.addFront(ctx, program)
	}
	if err == nil && r.wire == httpShared {
		err = errors.Join(os.WriteFile("/dev/shm"+regionKey, append(t.input.Data, make([]byte, r.bytes)...), 0o600),
			post(ctx, t.server(), "/v2/systemsharedmemory/region/bench/register", fmt.Sprintf(`{"key":%q,"offset":0,"byte_size":%d}`, regionKey, 2*r.bytes)))
	}
	if err == nil {
		_, err = t.measure(ctx, 0) // warms it up
	}
	if err != nil {
		t.stop()
		return nil, fmt.Errorf("%s: %w", program, err)
	}
	return t, nil
}

func (t *target) add(ctx context.Context, program, repository string, flags ...string) error {
	start := time.Now()
	s, err := serve(ctx, program, repository, flags...)
	if err == nil {
		t.servers, t.startUp = append(t.servers, s), time.Since(start)
	}
	return err
}

func (t *target) addFront(ctx context.Context, program string) error {
	dir := filepath.Join(t.scratch, "front", t.model)
	text := fmt.Sprintf(`backend: "remote" parameters { key: "REMOTE_ADDRESSES" value { string_value: %q } }`, t.server().GRPC)
	if err := errors.Join(os.MkdirAll(filepath.Join(dir, "1"), 0o777), os.WriteFile(filepath.Join(dir, "config.pbtxt"), []byte(text), 0o666)); err != nil {
		return err
	}
	return t.add(ctx, program, filepath.Dir(dir))
}

func (t *target) server() *launch.Server { return t.servers[len(t.servers)-1] }

func (t *target) stop() { kill(t.servers...) }

func (t *target) url() string {
	switch {
	case t.wire == grpcTLS:
		return "https://" + t.server().GRPC + t.path
	case t.wire.isGRPC():
		return "http://" + t.server().GRPC + t.path
	}
	return "http://" + t.server().HTTP + t.path
}

// measure makes one run. The server's own count of failures must not move, and a reply after it must be right.
func (t *target) measure(ctx context.Context, length time.Duration) (res result, err error) {
	before, err := t.counts(ctx)
	if err != nil {
		return res, err
	}
	var memory float64
	sampled := make(chan struct{})
	time.AfterFunc(length*3/4, func() {
		memory = usageOf(true, t.servers...).memory
		close(sampled)
	})
	cpu, generate := usageOf(false, t.servers...).cpu, t.wrk
	if t.wire.isGRPC() || t.pace > 0 {
		generate = t.h2load
	}
	res, calls, err := generate(ctx, length)
	if <-sampled; err != nil {
		return res, err
	}
	requests := calls * t.requests
	t.rate = res.rate
	res.rate, res.memory = res.rate*float64(t.requests), memory
	res.cpu = (usageOf(false, t.servers...).cpu - cpu).Seconds() * 1e6 / float64(requests)
	after, err := t.counts(ctx)
	// wrk hangs up on the requests that it has in flight at the end.
	if done, failed := after.Success.Count-before.Success.Count, after.Fail.Count-before.Fail.Count; err == nil && (done < requests-t.inFlight || failed > t.inFlight) {
		err = fmt.Errorf("of %d requests, the server counts %d done and %d failed", requests, done, failed)
	}
	return res, errors.Join(err, t.checkReply(ctx))
}

type counts struct{ Success, Fail struct{ Count int } }

func (t *target) counts(ctx context.Context) (total counts, err error) {
	req, _ := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+t.server().HTTP+"/v2/models/stats", nil)
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return total, err
	}
	defer resp.Body.Close()
	var stats struct {
		Models []struct {
			Counts counts `json:"inference_stats"`
		} `json:"model_stats"`
	}
	err = json.NewDecoder(resp.Body).Decode(&stats)
	for _, m := range stats.Models {
		total.Success.Count += m.Counts.Success.Count
		total.Fail.Count += m.Counts.Fail.Count
	}
	return total, err
}

func (t *target) checkReply(ctx context.Context) error {
	transport := &http.Transport{Protocols: new(http.Protocols), TLSClientConfig: &tls.Config{InsecureSkipVerify: true}} // the certificate is ours
	defer transport.CloseIdleConnections()
	transport.Protocols.SetHTTP1(!t.wire.isGRPC())
	transport.Protocols.SetHTTP2(t.wire == grpcTLS)
	transport.Protocols.SetUnencryptedHTTP2(t.wire.isGRPC())
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, t.url(), bytes.NewReader(t.body))
	req.Header, transport.DisableCompression = t.header, true
	reply, err := transport.RoundTrip(req)
	if err != nil {
		return err
	}
	defer reply.Body.Close()
	return t.check(reply)
}

func post(ctx context.Context, s *launch.Server, path, body string) error {
	req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+s.HTTP+path, bytes.NewBufferString(body))
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", path, resp.Status)
	}
	return nil
}
