package observe

import (
	"bytes"
	"fmt"
	"log/slog"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// A traceFile writes traces as Triton does: to FILE or, given a log frequency or
// a count, to FILE.0, FILE.1 and so on. Calls to add and close must not overlap.
type traceFile struct {
	path string
	log  *slog.Logger

	whole, part *spool // each nil until it has a trace
	parts       int    // finished so far
	inPart      int64  // traces
	closed      bool
}

func newTraceFile(path string, log *slog.Logger) (*traceFile, error) {
	if path != "" {
		if err := unix.Access(filepath.Dir(path), unix.W_OK); err != nil {
			return nil, fmt.Errorf("the trace file %s cannot be written: %w", path, err)
		}
	}
	return &traceFile{path: path, log: log}, nil
}

// add writes a finished recording, which may be the last that its count allows.
func (f *traceFile) add(r *recording, last bool) {
	if f.closed {
		return
	}
	out, path := &f.whole, f.path
	numbered := r.frequency > 0 || r.budget != nil
	if numbered {
		out, path = &f.part, fmt.Sprintf("%s.%d", f.path, f.parts)
	}
	if *out == nil {
		var err error
		if *out, err = createArray(path, f.log); err != nil {
			f.log.Error("a trace was lost", "error", err)
			return
		}
	}
	r.mu.Lock()
	(*out).write(bytes.Join(r.entries, []byte(",")))
	r.mu.Unlock()
	if !numbered {
		return
	}
	if f.inPart++; last || (r.frequency > 0 && f.inPart >= r.frequency) {
		f.part.close()
		f.part, f.inPart, f.parts = nil, 0, f.parts+1
	}
}

func (f *traceFile) close() {
	f.closed = true
	for _, out := range []*spool{f.whole, f.part} {
		if out != nil {
			out.close()
		}
	}
}
