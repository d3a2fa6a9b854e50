package chaos

import (
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/tests/harness"
)

// A reply that takes this long is missing.
const patience = time.Minute

// An actor is one client, with connections of its own to both servers.
type actor struct {
	*run
	random *rand.Rand
	doors  map[*harness.Server]door
}

type door struct{ grpc, http, json *kserve.Client }

func (r *run) newActor(random *rand.Rand) *actor {
	dial := func(address string, options ...kserve.Option) *kserve.Client {
		client, err := kserve.Dial(address, append(options, kserve.WithTimeout(patience))...)
		if err != nil {
			r.Fatal(err)
		}
		return client
	}
	a := &actor{r, random, map[*harness.Server]door{}}
	for _, s := range []*harness.Server{r.back, r.front} {
		a.doors[s] = door{dial(s.GRPC), dial("http://" + s.HTTP), dial("http://"+s.HTTP, kserve.WithJSONInputs(), kserve.WithCompression("gzip"))}
	}
	return a
}

func (a *actor) close() {
	for _, d := range a.doors {
		_ = errors.Join(d.grpc.Close(), d.http.Close(), d.json.Close())
	}
}

func choose[T any](a *actor, options ...T) T { return options[a.random.IntN(len(options))] }

func (a *actor) server(m model) *harness.Server {
	if m.remote {
		return choose(a, a.back, a.back, a.front)
	}
	return a.back
}

// client chooses a transport for a request; only small ones go as JSON.
func (a *actor) client(s *harness.Server, req *protocol.Request) *kserve.Client {
	d := a.doors[s]
	if len(req.Inputs[0].Data) < 1000 {
		return choose(a, d.grpc, d.grpc, d.http, d.json)
	}
	return choose(a, d.grpc, d.http)
}

// request returns a request whose values no other has, except that those to the cached model repeat.
// Its widths travel inline, in a slab, and in a large slab.
func (a *actor) request(m model, rows int) *protocol.Request {
	width, id := choose(a, 1, 16, 16, 16, 16, 9_000, 9_000, 60_000), a.random.Uint64()
	if m.name == "cached" {
		id %= 20
	}
	values, source := make([]float32, rows*width), rand.NewPCG(id, 0)
	for i := range values {
		values[i] = float32(source.Uint64() >> 44) // small enough for exact sums
	}
	return &protocol.Request{Model: m.name, ID: strconv.FormatUint(a.random.Uint64(), 36),
		Inputs: []protocol.Tensor{protocol.NewTensor("INPUT0", protocol.FP32, protocol.Shape{int64(rows), int64(width)}, values)}}
}

// check reports whether a request that began at start got its input times factor.
// Any other outcome fails the run, unless a kill explains it.
func (a *actor) check(start time.Time, req *protocol.Request, factor float32, resp *protocol.Response, err error) bool {
	if err == nil {
		err = resp.Err
	}
	switch in := req.Inputs[0]; {
	case err != nil && a.explained(start, req, err):
		a.count("failures in flight on a killed worker")
	case err != nil:
		a.fail("%s failed after %v: %v", req.Model, time.Since(start), err)
	case resp.ID != req.ID || resp.Model != req.Model || len(resp.Outputs) != 1:
		a.fail("request %s to %s got the reply %s of %s, with %d outputs", req.ID, req.Model, resp.ID, resp.Model, len(resp.Outputs))
	case !slices.Equal(resp.Outputs[0].Shape, in.Shape) ||
		!slices.EqualFunc(protocol.View[float32](in.Data), protocol.View[float32](resp.Outputs[0].Data), func(x, y float32) bool { return x*factor == y }):
		a.fail("%s gave wrong values of shape %v for shape %v", req.Model, resp.Outputs[0].Shape, in.Shape)
	default:
		a.count("right replies from " + req.Model)
		return true
	}
	return false
}

func (a *actor) infer() {
	m := choose(a, multipliers...)
	req, start := a.request(m, choose(a, 1, 1, 3)), time.Now()
	resp, err := a.client(a.server(m), req).Infer(a.Context(), req)
	a.check(start, req, m.factor, resp, err)
}

// pipeline sends several requests down one stream before it reads, and wants each answered once, in order.
func (a *actor) pipeline() {
	ctx, cancel := context.WithTimeout(a.Context(), patience)
	defer cancel()
	start := time.Now()
	stream, err := a.doors[a.back].grpc.Stream(ctx)
	if err != nil {
		a.fail("open a stream: %v", err)
		return
	}
	defer stream.Close()
	sent, requests := make([]model, 6), make([]*protocol.Request, 6)
	for i := range sent {
		sent[i] = choose(a, multipliers...)
		requests[i] = a.request(sent[i], 1)
		_ = stream.Send(requests[i]) // Recv reports a failure
	}
	_ = stream.CloseSend()
	for i, req := range requests {
		resp, err := stream.Recv()
		a.check(start, req, sent[i].factor, resp, err)
	}
	if resp, err := stream.Recv(); !errors.Is(err, io.EOF) {
		a.fail("a stream went on with %v, %v", resp, err)
	}
}

// repeat wants a decoupled model's three responses, or leaves after some of them.
func (a *actor) repeat() {
	ctx, cancel := context.WithTimeout(a.Context(), patience)
	defer cancel()
	req, start, leave, got := a.request(repeater, 1), time.Now(), choose(a, 0, 0, 0, 1, 2), 0
	for resp, err := range a.doors[a.server(repeater)].grpc.Responses(ctx, req) {
		if got++; !a.check(start, req, float32(got), resp, err) || got == leave {
			return
		}
	}
	if got != 3 {
		a.fail("repeater sent %d responses of 3", got)
	}
}

// sum sends one input several times in a sequence, each time by any transport.
func (a *actor) sum() {
	req, server, steps, id, start := a.request(summer, 1), a.server(summer), choose(a, 1, 3, 8), a.random.Uint64()|1, time.Now()
	for step := 1; step <= steps; step++ {
		req.Sequence = protocol.Sequence{ID: id, Start: step == 1, End: step == steps}
		resp, err := a.client(server, req).Infer(a.Context(), req)
		if !a.check(start, req, float32(step), resp, err) {
			return
		}
	}
}

// share passes the input and the output through shared memory.
func (a *actor) share() {
	m := choose(a, multipliers...)
	req, start := a.request(m, 1), time.Now()
	client, size := a.client(a.server(m), req), len(req.Inputs[0].Data)
	memory, err := client.Share(a.Context(), 2*size)
	if err != nil {
		a.fail("share memory: %v", err)
		return
	}
	copy(memory.Data, req.Inputs[0].Data)
	shared := *req
	shared.Inputs = []protocol.Tensor{{Name: "INPUT0", Type: protocol.FP32, Shape: req.Inputs[0].Shape, Region: memory.Region(0, size)}}
	shared.Outputs = []protocol.Output{{Name: "OUTPUT0", Region: memory.Region(size, size)}}
	resp, err := client.Infer(a.Context(), &shared)
	if err == nil && len(resp.Outputs) > 0 {
		resp.Outputs[0].Data = memory.Data[size:]
	}
	a.check(start, req, m.factor, resp, err)
	if err := memory.Close(a.Context()); err != nil {
		a.fail("free shared memory: %v", err)
	}
}
