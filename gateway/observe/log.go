package observe

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
)

// LogOptions say what is logged, and how. The zero value is Triton's default.
type LogOptions struct {
	File                       string // appended to; empty for stderr
	Format                     string // "default" if empty, "ISO8601" or "json"
	Verbose                    uint32 // above 0, slog's debug level is logged
	NoInfo, NoWarning, NoError bool
}

// Logging is the server's log, whose options can change while it runs.
type Logging struct {
	options atomic.Pointer[LogOptions]

	mu    sync.Mutex
	out   io.Writer
	attrs bytes.Buffer // of the line being written
}

func newLogging(options LogOptions) (l *Logging, err error) {
	l = &Logging{out: os.Stderr}
	l.options.Store(&options)
	if _, err := l.Update(func(*LogOptions) error { return nil }); err != nil {
		return nil, err
	}
	if options.File != "" {
		if l.out, err = os.OpenFile(options.File, os.O_WRONLY|os.O_CREATE|os.O_APPEND, fileMode); err != nil {
			return nil, fmt.Errorf("open the log: %w", err)
		}
	}
	return l, nil
}

// Update lets change edit the options, apart from the file, and returns them. After an error they are as they were.
func (l *Logging) Update(change func(*LogOptions) error) (LogOptions, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	options := *l.options.Load()
	if err := change(&options); err != nil {
		return options, err
	}
	if options.Format = cmp.Or(options.Format, "default"); !slices.Contains([]string{"default", "ISO8601", "json"}, options.Format) {
		return options, invalid("invalid argument for log_format, got: %s; expected default, ISO8601 or json", options.Format)
	}
	l.options.Store(&options)
	return options, nil
}

func (l *Logging) handler() slog.Handler {
	onlyAttrs := func(groups []string, a slog.Attr) slog.Attr {
		if len(groups) == 0 && (a.Key == slog.TimeKey || a.Key == slog.LevelKey || a.Key == slog.MessageKey) {
			return slog.Attr{}
		}
		return a
	}
	return logHandler{l, slog.NewTextHandler(&l.attrs, &slog.HandlerOptions{ReplaceAttr: onlyAttrs}), slog.NewJSONHandler(l.out, nil)}
}

// A logHandler starts each line as Triton does, for the log collectors that are set up for it.
// Messages and values are quoted, so that a record is one line whatever a client or a model puts in it.
type logHandler struct {
	*Logging
	text, json slog.Handler
}

func (h logHandler) Enabled(_ context.Context, level slog.Level) bool {
	switch o := h.options.Load(); {
	case level >= slog.LevelError:
		return !o.NoError
	case level >= slog.LevelWarn:
		return !o.NoWarning
	case level >= slog.LevelInfo:
		return !o.NoInfo
	default:
		return o.Verbose > 0
	}
}

func (h logHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return logHandler{h.Logging, h.text.WithAttrs(attrs), h.json.WithAttrs(attrs)}
}

func (h logHandler) WithGroup(name string) slog.Handler {
	return logHandler{h.Logging, h.text.WithGroup(name), h.json.WithGroup(name)}
}

func (h logHandler) Handle(ctx context.Context, r slog.Record) error {
	h.mu.Lock()
	defer h.mu.Unlock()
	var line []byte
	switch at, letter := r.Time.UTC(), max(r.Level, slog.LevelInfo).String()[:1]; h.options.Load().Format {
	case "json":
		return h.json.Handle(ctx, r)
	case "ISO8601":
		line = append(at.AppendFormat(line, "2006-01-02T15:04:05Z "), letter...)
	default:
		line = at.AppendFormat(append(line, letter...), "0102 15:04:05.000000")
	}
	source := cmp.Or(r.Source(), &slog.Source{File: "neso"})
	line = strconv.AppendQuote(fmt.Appendf(line, " %d %s:%d] ", os.Getpid(), filepath.Base(source.File), source.Line), r.Message)
	h.attrs.Reset()
	if err := h.text.Handle(ctx, r); err != nil {
		return err
	}
	if h.attrs.Len() > len("\n") {
		line = append(line, ' ')
	}
	_, err := h.out.Write(append(line, h.attrs.Bytes()...))
	return err
}
