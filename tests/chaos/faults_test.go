package chaos

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/protocol"
)

// A kill is the death of one of a model's workers.
type kill struct {
	model string
	// gone is when the server had reaped the worker, and zero until then. No later request can have reached it.
	gone time.Time
}

var death = regexp.MustCompile(`worker (\S+) died`)

// explained reports whether err blames a worker that was killed after the request, or its sequence, began.
func (r *run) explained(start time.Time, req *protocol.Request, err error) bool {
	blamed := ""
	if match := death.FindStringSubmatch(err.Error()); match != nil {
		blamed = match[1]
	} else if text := err.Error(); req.Sequence.ID != nil && strings.Contains(text, "was lost with the instance") {
		blamed = req.Model
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.ContainsFunc(r.kills, func(k *kill) bool {
		return strings.HasPrefix(blamed, k.model) && (k.gone.IsZero() || k.gone.After(start))
	})
}

func (a *actor) pause(limit time.Duration) { time.Sleep(time.Duration(a.random.Int64N(int64(limit)))) }

// disturb kills a worker, then reloads a model. They take turns because a worker
// that is killed while it loads fails that load, which is not the fault under test.
func (a *actor) disturb() {
	a.pause(time.Second)
	a.killWorker()
	a.pause(time.Second)
	a.reload()
}

func (a *actor) killWorker() {
	children := workers(a.T, a.back)
	if len(children) == 0 {
		a.fail("the server has no workers")
		return
	}
	victim := choose(a, children...)
	name, _ := victim.Comm()
	if args, _ := victim.CmdLine(); len(args) == 3 && args[1] == "worker" {
		name = args[2] // the native models have their runtimes' names
	}
	if !slices.ContainsFunc(models, func(m model) bool { return m.name == name }) {
		return // it belonged to a version that was unloading
	}
	k := &kill{model: name}
	a.mu.Lock()
	a.kills = append(a.kills, k)
	a.mu.Unlock()
	if syscall.Kill(victim.PID, syscall.SIGKILL) == nil {
		a.count("workers killed")
	}
	a.await("the server reaped "+name, func() bool { return syscall.Kill(victim.PID, 0) != nil })
	a.mu.Lock()
	k.gone = time.Now()
	a.mu.Unlock()
	a.await(name+" was up again", func() bool { return !slices.Contains(metrics(a.T, a.back)["neso_instance_up"], 0) })
}

func (a *actor) await(what string, done func() bool) {
	for start := time.Now(); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Since(start) > patience {
			a.fail("it never happened that %s", what)
			return
		}
	}
}

// reload leaves out the model with state, which a reload is meant to reset.
func (a *actor) reload() {
	m := choose(a, append(slices.Clone(multipliers), repeater)...)
	server := a.server(m)
	dir := a.repositories[server]
	file, err := os.OpenFile(filepath.Join(dir, m.name, "config.pbtxt"), os.O_APPEND|os.O_WRONLY, 0)
	if err == nil {
		_, err = fmt.Fprintf(file, "\nparameters { key: \"edition\" value { string_value: \"%d\" } }", a.random.Uint64())
		err = errors.Join(err, file.Close(), a.doors[server].grpc.LoadModel(a.Context(), m.name, kserve.Override{}))
	}
	if a.count("reloads"); err != nil {
		a.fail("reload %s: %v", m.name, err)
	}
}

// hangUp abandons a request at any point of its way.
func (a *actor) hangUp() {
	a.pause(10 * time.Millisecond)
	m := choose(a, multipliers...)
	req, start := a.request(m, 1), time.Now()
	ctx, cancel := context.WithCancel(a.Context())
	defer cancel()
	defer time.AfterFunc(time.Duration(a.random.Int64N(int64(choose(a, 2, 40)*int(time.Millisecond)))), cancel).Stop()
	if resp, err := a.client(a.server(m), req).Infer(ctx, req); errors.Is(err, context.Canceled) {
		a.count("hang-ups")
	} else {
		a.check(start, req, m.factor, resp, err)
	}
}

// cutShort closes or resets a connection partway through a request.
func (a *actor) cutShort() {
	a.pause(40 * time.Millisecond)
	const header = `{"inputs":[{"name":"INPUT0","datatype":"FP32","shape":[1,25000],"parameters":{"binary_data_size":100000}}]}`
	text := fmt.Sprintf("POST /v2/models/doubler/infer HTTP/1.1\r\nHost: localhost\r\nInference-Header-Content-Length: %d\r\nContent-Length: %d\r\n\r\n%s%s",
		len(header), len(header)+100_000, header, make([]byte, 100_000))
	server := choose(a, a.back, a.front)
	conn, err := net.Dial("tcp", choose(a, server.HTTP, server.HTTP, server.GRPC))
	if err != nil {
		a.fail("connect: %v", err)
		return
	}
	defer conn.Close()
	_ = conn.(*net.TCPConn).SetLinger(choose(a, -1, 0))
	_, _ = conn.Write([]byte(text[:choose(a, a.random.IntN(300), a.random.IntN(len(text)), len(text))])) // the gRPC port hangs up first
	a.count("connections cut")
}

// sendBadInput wants a refusal.
func (a *actor) sendBadInput() {
	a.pause(20 * time.Millisecond)
	m := choose(a, multipliers...)
	req, server := a.request(m, 1), a.server(m)
	in, d := &req.Inputs[0], a.doors[server]
	switch a.random.IntN(8) {
	case 0:
		in.Name = "NOTHING"
	case 1:
		in.Type = protocol.Int32
	case 2:
		in.Data = in.Data[1:]
	case 3:
		in.Shape = protocol.Shape{1 << 40, 1 << 40}
	case 4:
		req = a.request(m, 9)
	case 5:
		req.Outputs = []protocol.Output{{Name: "NOTHING"}}
	case 6:
		req.Model = "nothing"
	default:
		const body = `{"inputs":[{"name":"INPUT0","datatype":"FP32","shape":[1,2],"data":[1,2]}]}`
		status, reply := server.Do(http.MethodPost, "/v2/models/"+m.name+"/infer", body[:a.random.IntN(len(body))])
		// Like Triton, the server calls JSON that does not parse an internal error.
		if a.count("bad inputs refused"); status < http.StatusBadRequest || status > http.StatusInternalServerError || !strings.HasPrefix(reply, `{"error":`) {
			a.fail("half a body got %d %s", status, reply)
		}
		return
	}
	_, err := choose(a, d.grpc, d.http).Infer(a.Context(), req)
	if a.count("bad inputs refused"); !errors.Is(err, protocol.InvalidArgument) && !errors.Is(err, protocol.NotFound) {
		a.fail("a bad request to %s got %v", req.Model, err)
	}
}
