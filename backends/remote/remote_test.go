package remote

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/otel/propagation"
	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/gateway/model"
	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const tensors = `max_batch_size: 4
	input { name: "IN" data_type: TYPE_INT32 dims: 1 }
	output { name: "OUT" data_type: TYPE_INT32 dims: 1 }
`

func parse(t *testing.T, text string) *pb.ModelConfig {
	c := &pb.ModelConfig{}
	if err := prototext.Unmarshal([]byte(text), c); err != nil {
		t.Fatal(err)
	}
	return c
}

// A fake echoes its input and the request's parameters, and signs each response with its IP address.
type fake struct {
	pb.UnimplementedGRPCInferenceServiceServer
	*grpc.Server
	ip      string
	config  *pb.ModelConfig
	unready atomic.Bool
	calls   atomic.Int64
	before  atomic.Pointer[func(context.Context) error] // runs at the start of each inference
}

func (f *fake) on(before func(context.Context) error) { f.before.Store(&before) }

func (f *fake) ModelReady(context.Context, *pb.ModelReadyRequest) (*pb.ModelReadyResponse, error) {
	return &pb.ModelReadyResponse{Ready: !f.unready.Load()}, nil
}

func (f *fake) ModelConfig(context.Context, *pb.ModelConfigRequest) (*pb.ModelConfigResponse, error) {
	return &pb.ModelConfigResponse{Config: f.config}, nil
}

func (f *fake) ModelInfer(ctx context.Context, req *pb.ModelInferRequest) (*pb.ModelInferResponse, error) {
	f.calls.Add(1)
	if before := f.before.Load(); before != nil {
		if err := (*before)(ctx); err != nil {
			return nil, err
		}
	}
	resp := &pb.ModelInferResponse{
		Outputs:           []*pb.ModelInferResponse_InferOutputTensor{{Name: "OUT", Datatype: "INT32", Shape: req.Inputs[0].Shape}},
		RawOutputContents: req.RawInputContents,
		Parameters:        map[string]*pb.InferParameter{"server": {ParameterChoice: &pb.InferParameter_StringParam{StringParam: f.ip}}},
	}
	for key, value := range req.Parameters {
		resp.Parameters[key] = value
	}
	return resp, nil
}

// ModelStreamInfer sends a response, an error and a response, and like Triton may mark none of them final.
func (f *fake) ModelStreamInfer(stream pb.GRPCInferenceService_ModelStreamInferServer) error {
	req, err := stream.Recv()
	for i := 0; i < 3 && err == nil; i++ {
		message := &pb.ModelStreamInferResponse{ErrorMessage: "the second failed"}
		if i != 1 {
			message.ErrorMessage = ""
			if message.InferResponse, err = f.ModelInfer(stream.Context(), req); err != nil {
				return err
			}
		}
		err = stream.Send(message)
	}
	return err
}

// A world is fake servers that share a port on several loopback addresses, and a name for some of them.
type world struct {
	*testing.T
	port    string
	answers atomic.Pointer[[]netip.Addr] // nil fails the look-up
	model   *model.Model
}

func newWorld(t *testing.T) *world { return &world{T: t, port: "0"} }

func (w *world) serve(ip, config string) *fake {
	listener, err := net.Listen("tcp", net.JoinHostPort(ip, w.port))
	if err != nil {
		w.Fatal(err)
	}
	_, w.port, _ = net.SplitHostPort(listener.Addr().String())
	f := &fake{Server: grpc.NewServer(), ip: ip, config: parse(w.T, config)}
	pb.RegisterGRPCInferenceServiceServer(f.Server, f)
	go f.Serve(listener) //nolint:errcheck // it ends with Stop
	w.Cleanup(f.Stop)
	return f
}

func (w *world) name(servers ...*fake) {
	var ips []netip.Addr
	for _, f := range servers {
		ips = append(ips, netip.MustParseAddr(f.ip))
	}
	w.answers.Store(&ips)
}

func (w *world) try(config string, interval, patience time.Duration) error {
	observer, err := observe.New(observe.Options{})
	if err != nil {
		w.Fatal(err)
	}
	w.Cleanup(func() { observer.Close() })
	l := loader{interval: interval, patience: patience, lookUp: func(context.Context, string, string) ([]netip.Addr, error) {
		if ips := w.answers.Load(); ips != nil {
			return *ips, nil
		}
		return nil, errors.New("the resolver is down")
	}}
	c := parse(w.T, config+` name: "m" backend: "remote" parameters { key: "REMOTE_ADDRESSES" value { string_value: "workers:`+w.port+`" } }`)
	spec := &backends.Spec{Env: backends.Env{Log: slog.New(slog.NewTextHandler(io.Discard, nil)), AutoComplete: true}, Config: c, Dir: w.TempDir(), Version: 1}
	if w.model, err = model.Load(w.Context(), l.load, spec, model.Services{Observer: observer}); err == nil {
		w.Cleanup(w.model.Close)
	}
	return err
}

func (w *world) load(servers ...*fake) {
	w.name(servers...)
	if err := w.try("", 20*time.Millisecond, time.Minute); err != nil {
		w.Fatal(err)
	}
}

func request() *protocol.Request {
	return &protocol.Request{Inputs: []protocol.Tensor{protocol.NewTensor("IN", protocol.Int32, protocol.Shape{1, 1}, []int32{7})}}
}

// infer returns the server that answered.
func (w *world) infer(req *protocol.Request) (string, error) {
	resp, err := protocol.InferOne(w.Context(), w.model, req)
	if err != nil {
		return "", err
	}
	if got := protocol.View[int32](resp.Outputs[0].Data); got[0] != 7 {
		w.Errorf("the output is %v", got)
	}
	return resp.Params["server"].(string), nil
}

func (w *world) eventually(what string, done func() bool) {
	w.Helper()
	for deadline := time.Now().Add(30 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			w.Fatalf("it never happened that %s", what)
		}
	}
}

// reach sends requests, none of which may fail, until f answers one.
func (w *world) reach(f *fake) {
	w.Helper()
	w.eventually(f.ip+" answered", func() bool {
		server, err := w.infer(request())
		if err != nil {
			w.Fatal(err)
		}
		return server == f.ip
	})
}

func TestTheConfigComesFromTheServer(t *testing.T) {
	w := newWorld(t)
	w.load(w.serve("127.0.0.2", `max_batch_size: 8
		input { name: "IN" data_type: TYPE_INT32 dims: 1 reshape {} }
		output { name: "OUT" data_type: TYPE_INT32 dims: 1 label_filename: "labels.txt" }
		parameters { key: "labels" value { string_value: "car" } }
		instance_group { count: 2 gpus: [0, 1] }
		dynamic_batching { max_queue_delay_microseconds: 60000000 priority_levels: 2 default_priority_level: 2 }`))
	c := w.model.Config
	want := parse(t, tensors)
	if !proto.Equal(c.Input[0], want.Input[0]) || !proto.Equal(c.Output[0], want.Output[0]) || c.MaxBatchSize != 8 ||
		c.Parameters["labels"].GetStringValue() != "car" || c.GetDynamicBatching().GetPriorityLevels() != 2 || c.InstanceGroup[0].Count != 2*4*8*defaultMaxServers {
		t.Errorf("the config is %v", c)
	}
	req := request()
	req.Priority, req.Params = 1, protocol.Params{"temperature": 0.5}
	resp, err := protocol.InferOne(t.Context(), w.model, req) // without the server's queue delay
	if err != nil || resp.Params["temperature"] != 0.5 || resp.Params["priority"] != int64(1) {
		t.Errorf("got %+v, %v", resp, err)
	}
}

func TestATraceGoesOnToTheServer(t *testing.T) {
	const parent = "00-0af7651916cd43dd8448eb211c80319c-b7ad6b7169203331-01"
	w := newWorld(t)
	f := w.serve("127.0.0.2", tensors)
	w.load(f)
	f.on(func(ctx context.Context) error {
		return errors.New(strings.Join(metadata.ValueFromIncomingContext(ctx, "traceparent"), " "))
	})
	ctx := propagation.TraceContext{}.Extract(t.Context(), propagation.MapCarrier{"traceparent": parent})
	if _, err := protocol.InferOne(ctx, w.model, request()); err == nil || err.Error() != parent {
		t.Errorf("the server saw %v", err)
	}
}

func TestEachServerGetsEnoughRequestsToBatch(t *testing.T) {
	w := newWorld(t)
	a, b := w.serve("127.0.0.2", tensors), w.serve("127.0.0.3", tensors)
	w.load(a, b)
	var arrived, done sync.WaitGroup
	arrived.Add(2 * minInFlight)
	for _, f := range []*fake{a, b} {
		f.on(func(context.Context) error { arrived.Done(); arrived.Wait(); return nil })
	}
	for range 2 * minInFlight {
		done.Go(func() {
			if _, err := w.infer(request()); err != nil {
				t.Error(err)
			}
		})
	}
	if done.Wait(); a.calls.Load() != minInFlight {
		t.Errorf("the servers got %d and %d", a.calls.Load(), b.calls.Load())
	}
}

func TestServersFollowTheName(t *testing.T) {
	w := newWorld(t)
	a, b := w.serve("127.0.0.2", tensors), w.serve("127.0.0.3", tensors)
	w.load(a)
	release, held := make(chan struct{}), make(chan error)
	var first sync.Once
	a.on(func(context.Context) error {
		wait := false
		if first.Do(func() { wait = true }); wait {
			held <- nil
			<-release
		}
		return nil
	})
	go func() { _, err := w.infer(request()); held <- err }()
	<-held
	w.name(b)
	w.reach(b)
	if close(release); <-held != nil {
		t.Error("the request in flight on the server that left failed")
	}
	w.answers.Store(nil)
	before := a.calls.Load()
	for start := time.Now(); time.Since(start) < 100*time.Millisecond; {
		w.reach(b)
	}
	if a.calls.Load() != before {
		t.Error("the server that left still gets requests")
	}
}

func TestOnlyARequestThatDidNotRunIsTriedElsewhere(t *testing.T) {
	for name, c := range map[string]struct {
		fault func(*fake) error
		fails bool
	}{
		"refused while stopping": {func(f *fake) error { f.unready.Store(true); return status.Error(codes.Unavailable, "stopping") }, false},
		"model unloaded":         {func(f *fake) error { f.unready.Store(true); return status.Error(codes.NotFound, "unknown") }, false},
		"a ready model's error":  {func(*fake) error { return status.Error(codes.Unavailable, "a step failed") }, true},
		"worker crashed":         {func(f *fake) error { f.unready.Store(true); return status.Error(codes.Internal, "died") }, true},
		"connection lost":        {func(f *fake) error { f.Stop(); return nil }, true},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			a, b := w.serve("127.0.0.2", tensors), w.serve("127.0.0.3", tensors)
			var once sync.Once
			for _, f := range []*fake{a, b} {
				f.on(func(context.Context) (err error) { once.Do(func() { err = c.fault(f) }); return err })
			}
			w.load(a, b)
			_, err := w.infer(request())
			if calls := a.calls.Load() + b.calls.Load(); (err != nil) != c.fails || (calls == 1) != c.fails {
				t.Errorf("got %v after %d calls", err, calls)
			}
		})
	}
}

func TestRestartsUnderLoadFailNoRequest(t *testing.T) {
	w := newWorld(t)
	f := w.serve("127.0.0.2", tensors)
	w.load(f)
	var stop atomic.Bool
	var clients sync.WaitGroup
	for range 8 {
		clients.Go(func() {
			for !stop.Load() {
				if _, err := w.infer(request()); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	for range 5 {
		f.GracefulStop()
		f = w.serve(f.ip, tensors)
		w.eventually("the new server was used", func() bool { return f.calls.Load() > 20 || t.Failed() })
	}
	stop.Store(true)
	clients.Wait()
}

func TestASequenceStaysWithItsServer(t *testing.T) {
	const config = tensors + `instance_group { count: 1 } sequence_batching { max_sequence_idle_microseconds: 600000000
		control_input { name: "START" control { kind: CONTROL_SEQUENCE_START int32_false_true: [0, 1] } } }`
	w := newWorld(t)
	servers := map[string]*fake{"127.0.0.2": w.serve("127.0.0.2", config), "127.0.0.3": w.serve("127.0.0.3", config)}
	w.load(servers["127.0.0.2"], servers["127.0.0.3"])
	step := func(id uint64, start bool) (string, error) {
		req := request()
		req.Sequence = protocol.Sequence{ID: id, Start: start}
		return w.infer(req)
	}
	homes := map[uint64]string{}
	for round := range 5 {
		for id := uint64(1); id <= 8; id++ { // every slot of both servers
			server, err := step(id, round == 0)
			if err != nil || (round > 0 && server != homes[id]) {
				t.Fatalf("sequence %d went from %s to %s: %v", id, homes[id], server, err)
			}
			homes[id] = server
		}
	}
	for _, f := range servers {
		f.unready.Store(true)
	}
	w.eventually("the servers were seen to be stopping", func() bool { return w.model.Down() != nil })
	for id, home := range homes {
		if server, err := step(id, false); err != nil || server != home {
			t.Errorf("while %s was stopping, its sequence got %q, %v", home, server, err)
		}
	}
	servers[homes[1]].GracefulStop()
	for id, home := range homes {
		if server, err := step(id, false); (err != nil) != (home == homes[1]) || (err == nil && server != home) {
			t.Errorf("with %s gone, the sequence from %s got %q, %v", homes[1], home, server, err)
		}
	}
}

func TestDecoupledResponsesAndCancellationPassThrough(t *testing.T) {
	w := newWorld(t)
	f := w.serve("127.0.0.2", tensors+"model_transaction_policy { decoupled: true }")
	w.load(f)
	var got []string
	err := w.model.Infer(t.Context(), request(), func(resp *protocol.Response) error {
		switch {
		case resp.Err != nil:
			got = append(got, resp.Err.Error())
		case resp.Final:
			got = append(got, "final")
		default:
			got = append(got, resp.Outputs[0].Name)
		}
		return nil
	})
	if err != nil || strings.Join(got, ",") != "OUT,the second failed,OUT,final" {
		t.Errorf("got %q, %v", got, err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	noticed := make(chan struct{})
	f.on(func(call context.Context) error { cancel(); <-call.Done(); close(noticed); return call.Err() })
	if err := w.model.Infer(ctx, request(), func(*protocol.Response) error { return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
	<-noticed
}

func TestLoadingWhileTheServersAreDown(t *testing.T) {
	w := newWorld(t)
	f := w.serve("127.0.0.2", tensors)
	if err := w.try("", time.Millisecond, 20*time.Millisecond); err == nil || !strings.Contains(err.Error(), "the resolver is down") {
		t.Fatalf("without tensors: %v", err)
	}
	if err := w.try(tensors, time.Millisecond, 20*time.Millisecond); err != nil {
		t.Fatal(err)
	}
	if _, err := w.infer(request()); !errors.Is(err, protocol.Unavailable) {
		t.Errorf("got %v", err)
	}
	other := w.serve("127.0.0.3", strings.Replace(tensors, "INT32", "FP32", 1))
	w.name(other, f)
	w.eventually("the model came up", func() bool { return w.model.Down() == nil })
	for range 50 {
		w.reach(f)
	}
	if other.calls.Load() > 0 {
		t.Error("a server with another model got requests")
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "key"), []byte("\ufeffsecret\r\n"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, c := range []struct{ key, value, want string }{
		{paramAddresses, "a:1, grpcs://b:2\n[::1]:3", ""},
		{paramAPIKey, "key", ""},
		{paramAddresses, "", "must list"},
		{paramAddresses, "http://a:8000", "not a gRPC address"},
		{paramAddresses, "a", "not a gRPC address"},
		{"REMOTE_ADDRESS", "a:1", "is not one of"},
		{paramInFlight, "0", "from 1 to"},
		{paramAPIKey, "../key", "outside the model's folder"},
		{paramCA, "key", "holds no"},
	} {
		parameters := map[string]*pb.ModelParameter{paramAddresses: {StringValue: "a:1"}}
		parameters[c.key] = &pb.ModelParameter{StringValue: c.value}
		_, err := readSettings(&backends.Spec{Config: &pb.ModelConfig{Parameters: parameters}, Dir: dir})
		if (err == nil) != (c.want == "") || (err != nil && !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%s=%q: got %v, want %q", c.key, c.value, err, c.want)
		}
	}
}

func FuzzAddresses(f *testing.F) {
	f.Add("a:1, grpcs://[::1]:8001/\nb:2")
	f.Fuzz(func(t *testing.T, list string) {
		addresses, _ := parseAddresses(list)
		for _, a := range addresses {
			if again, err := parseAddresses(a.scheme + "://" + net.JoinHostPort(a.host, a.port)); err != nil || len(again) != 1 || again[0] != a {
				t.Errorf("%v reads back as %v, %v", a, again, err)
			}
		}
	})
}
