package observe

import (
	"bytes"
	"encoding/json"
	"strconv"
	"sync"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
)

// A recording is the trace of a client's request and of the calls that it leads to.
type recording struct {
	level, frequency int64
	budget           *scope     // whose count paid for it, if any
	server           trace.Span // for OpenTelemetry, around all the rest

	mu      sync.Mutex
	entries [][]byte // for the trace file
}

// A span is one model's part in a recording.
type span struct {
	*recording
	id, parent uint64
	subject    *Subject
	model      trace.Span // for OpenTelemetry
}

// A moment has the name that Triton gives it.
type moment struct {
	name string
	at   time.Time
}

func (s *Sample) requestMoments() []moment {
	return []moment{{"REQUEST_START", s.Start}, {"QUEUE_START", s.Start}, {"REQUEST_END", s.End}}
}

// computeMoments returns none unless an instance ran the request.
func (s *Sample) computeMoments() []moment {
	if s.Instance == "" {
		return nil
	}
	start, c := s.computeStart(), s.Compute
	return []moment{
		{"COMPUTE_START", start}, {"COMPUTE_INPUT_END", start.Add(c.Input)},
		{"COMPUTE_OUTPUT_START", start.Add(c.Input + c.Infer)}, {"COMPUTE_END", start.Add(c.total())},
	}
}

// epoch turns the monotonic clock into Unix time, so that a step of the wall clock cannot reorder a trace.
var epoch = time.Now()

func nanoseconds(t time.Time) int64 { return epoch.UnixNano() + int64(t.Sub(epoch)) }

type object = map[string]any

func (s *span) add(entry object) {
	entry["id"] = s.id
	text, _ := json.Marshal(entry) // it holds nothing that JSON cannot
	s.mu.Lock()
	defer s.mu.Unlock()
	s.entries = append(s.entries, text)
}

// describe adds the span's entries, in the format of Triton's trace files.
func (s *span) describe(sample *Sample) {
	version, _ := strconv.ParseInt(s.subject.Version, 10, 64)
	head := object{"model_name": s.subject.Config.Name, "model_version": version}
	if id := sample.Request.ID; id != "" {
		head["request_id"] = clip(id)
	}
	if s.parent != 0 {
		head["parent_id"] = s.parent
	}
	s.add(head)
	if s.level&timestamps != 0 {
		var list []object
		for _, m := range append(sample.requestMoments(), sample.computeMoments()...) {
			list = append(list, object{"name": m.name, "ns": nanoseconds(m.at)})
		}
		s.add(object{"timestamps": list})
	}
	if !sample.invalid() {
		s.addTensors("TENSOR_QUEUE_INPUT", sample.Request.Inputs)
	}
}

func (s *span) addTensors(activity string, list []protocol.Tensor) {
	if s.level&tensors == 0 {
		return
	}
	for i := range list {
		t := &list[i]
		data, _ := httpbody.AppendElements(nil, t) // 16-bit floats go without, as in Triton
		s.add(object{"activity": activity, "tensor": object{
			"name": t.Name, "dtype": t.Type.String(), "shape": unbracket(t.Shape.Append(nil)), "data": unbracket(data),
		}})
	}
}

func unbracket(list []byte) string { return string(bytes.Trim(list, "[]")) }
