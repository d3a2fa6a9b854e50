package analyzer

import (
	"bufio"
	"encoding/base64"
	"errors"
	"fmt"
	"os"
	"strconv"
	"time"

	"github.com/neso/neso/perf/load"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
)

// A record is one request and its responses, which it owns.
type record struct {
	sent       time.Time
	sequenceID any
	inputs     []protocol.Tensor
	responses  []arrival
}

type arrival struct {
	at time.Time
	*protocol.Response
}

func (r *record) release() {
	for _, resp := range r.responses {
		resp.Release()
	}
}

// An exporter writes perf_analyzer's profile as the test goes, so that requests do not pile up in memory.
type exporter struct {
	file        *os.File
	out         *bufio.Writer // keeps its first error for finish
	experiments int

	records    chan *record
	written    chan struct{}
	boundaries []int64
}

func newExporter(path string) (*exporter, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err != nil {
		return nil, fmt.Errorf("--profile-export-file must be a new file: %w", err)
	}
	e := &exporter{file: file, out: bufio.NewWriterSize(file, 256<<10)}
	fmt.Fprint(e.out, `{"experiments":[`)
	return e, nil
}

func (e *exporter) begin(paced bool, level float64) {
	fmt.Fprintf(e.out, `%s{"experiment":{"mode":%q,"value":%s},"requests":[`,
		pick(e.experiments > 0, ",", ""), pick(paced, "request_rate", "concurrency"), httpbody.AppendScalar(nil, pick[any](paced, level, int64(level))))
	e.experiments++
	e.records, e.written, e.boundaries = make(chan *record, 64), make(chan struct{}), nil
	go func() {
		defer close(e.written)
		var text []byte
		for r := range e.records {
			text = r.append(append(text[:0], pick(text == nil, "", ",\n")...))
			_, _ = e.out.Write(text)
			r.release()
		}
	}()
}

// add takes over a record, and writes it if its request was answered.
func (e *exporter) add(r *record, answered bool) {
	if answered {
		e.records <- r
	} else {
		r.release()
	}
}

// mark notes a window's edges, unless e is nil.
func (e *exporter) mark(w *load.Window) {
	if e == nil {
		return
	}
	if e.boundaries == nil {
		e.boundaries = append(e.boundaries, w.Start.UnixNano())
	}
	e.boundaries = append(e.boundaries, w.End.UnixNano())
}

func (e *exporter) end() {
	close(e.records)
	<-e.written
	fmt.Fprintf(e.out, `],"window_boundaries":%v}`, protocol.Shape(e.boundaries))
}

func (e *exporter) finish(version, serviceKind, endpoint string) error {
	fmt.Fprintf(e.out, `],"version":%s,"service_kind":%q,"endpoint":%s}`+"\n", httpbody.AppendString(nil, version), serviceKind, httpbody.AppendString(nil, endpoint))
	return errors.Join(e.out.Flush(), e.file.Close())
}

func (r *record) append(b []byte) []byte {
	b = strconv.AppendInt(append(b, `{"timestamp":`...), r.sent.UnixNano(), 10)
	if r.sequenceID != nil {
		b = httpbody.AppendScalar(append(b, `,"sequence_id":`...), r.sequenceID)
	}
	b = append(appendTensors(append(b, `,"request_inputs":`...), r.inputs), `,"response_timestamps":[`...)
	for i, resp := range r.responses {
		b = strconv.AppendInt(append(b, pick(i > 0, ",", "")...), resp.at.UnixNano(), 10)
	}
	b = append(b, `],"response_outputs":[`...)
	for i, resp := range r.responses {
		b = appendTensors(append(b, pick(i > 0, ",", "")...), resp.Outputs)
	}
	return append(b, "]}"...)
}

// appendTensors writes a tensor of one element as that element, and one that JSON cannot hold in base64.
func appendTensors(b []byte, tensors []protocol.Tensor) []byte {
	b = append(b, '{')
	for i := range tensors {
		t := &tensors[i]
		b = append(httpbody.AppendString(append(b, pick(i > 0, ",", "")...), t.Name), ':')
		count, _ := t.Shape.Count()
		list := count != 1 || len(t.Data) == 0
		if text, err := httpbody.AppendElements(append(b, pick(list, "[", "")...), t); err == nil {
			b = text
			b = append(b, pick(list, "]", "")...)
		} else {
			b = append(base64.StdEncoding.AppendEncode(append(b, `{"b64":"`...), t.Data), `"}`...)
		}
	}
	return append(b, '}')
}
