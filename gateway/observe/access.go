package observe

import (
	"cmp"
	"encoding/json"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/otel/trace"

	"github.com/neso/neso/protocol"
)

// maxText bounds what a client or a model can put into one field of a log or trace.
const maxText = 1024

// clip also makes the text valid UTF-8, without which OTLP drops a whole batch of spans.
func clip(text string) string { return strings.ToValidUTF8(text[:min(len(text), maxText)], "\uFFFD") }

// An accessLog has a line of JSON for each request that a client makes of a model.
type accessLog struct{ out *spool }

type accessLine struct {
	Time      time.Time `json:"time"`
	Protocol  string    `json:"protocol,omitempty"`
	Client    string    `json:"client,omitempty"`
	Model     string    `json:"model"`
	Version   string    `json:"version"`
	ID        string    `json:"id,omitempty"`
	Status    int       `json:"status"`
	Error     string    `json:"error,omitempty"`
	Rows      int       `json:"rows"`
	TotalMS   float64   `json:"total_ms"`
	QueueMS   float64   `json:"queue_ms"`
	ComputeMS float64   `json:"compute_ms"`
	Instance  string    `json:"instance,omitempty"`
	Device    string    `json:"device,omitempty"`
	Cache     string    `json:"cache,omitempty"`
	TraceID   string    `json:"trace_id,omitempty"`
}

var cacheResults = [...]string{CacheHit: "hit", CacheMiss: "miss"}

func openAccessLog(path string, log *slog.Logger) (*accessLog, error) {
	switch path {
	case "":
		return nil, nil
	case "-":
		return &accessLog{newSpool(os.Stdout, log)}, nil
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_APPEND, fileMode)
	if err != nil {
		return nil, fmt.Errorf("open the access log: %w", err)
	}
	return &accessLog{newSpool(file, log)}, nil
}

func (a *accessLog) add(v *visit, s *Sample) {
	subject := &v.stats.subject
	line := accessLine{
		Time: s.Start.UTC(), Protocol: v.caller.Protocol, Client: v.caller.Address,
		Model: subject.Config.Name, Version: subject.Version, ID: clip(s.Request.ID), Status: http.StatusOK, Rows: s.Rows,
		TotalMS: milliseconds(s.End.Sub(s.Start)), QueueMS: milliseconds(s.Queue), ComputeMS: milliseconds(s.Compute.total()),
		Instance: s.Instance, Device: s.Device, Cache: cacheResults[s.Cache],
	}
	if s.Err != nil {
		line.Status, line.Error = protocol.KindOf(s.Err).HTTPStatus(), clip(s.Err.Error())
	}
	if id := cmp.Or(trace.SpanContextFromContext(v).TraceID(), v.caller.spanContext().TraceID()); id.IsValid() {
		line.TraceID = id.String()
	}
	text, _ := json.Marshal(line) // it holds nothing that JSON cannot
	a.out.write(append(text, '\n'))
}
