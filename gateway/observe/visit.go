package observe

import (
	"context"

	"github.com/neso/neso/protocol"
)

// A Caller is what a transport knows of a request's client.
type Caller struct {
	Protocol, Address       string
	TraceParent, TraceState string // the W3C headers
}

type (
	callerKey struct{}
	visitKey  struct{}
)

// WantsCaller reports whether a transport should bother with WithCaller.
func (o *Observer) WantsCaller() bool { return o.access != nil || o.Tracing.active.Load() }

// WithCaller returns a context for the caller's requests.
func WithCaller(ctx context.Context, caller Caller) context.Context {
	return context.WithValue(ctx, callerKey{}, &caller)
}

// A visit is the context of a request in one model, while a trace or the access log is on.
type visit struct {
	context.Context //nolint:containedctx // it is one
	stats           *Stats
	caller          *Caller // nil for a call from another model
	span            *span   // nil unless it is traced
}

func (v *visit) Value(key any) any {
	if key == (visitKey{}) {
		return v
	}
	return v.Context.Value(key)
}

// Begin is called as a request arrives. Its result is the request's context from then on.
func (s *Stats) Begin(ctx context.Context, req *protocol.Request) context.Context {
	o := s.observer
	if !o.WantsCaller() {
		return ctx
	}
	v := &visit{Context: ctx, stats: s}
	parent, nested := ctx.Value(visitKey{}).(*visit)
	switch {
	case !nested:
		if v.caller, _ = ctx.Value(callerKey{}).(*Caller); v.caller == nil {
			v.caller = &Caller{}
		}
		v.Context, v.span = o.Tracing.sample(ctx, v.caller, &s.subject, req)
	case parent.span != nil:
		v.Context, v.span = o.Tracing.follow(ctx, parent.span, &s.subject, req)
	}
	return v
}

// Sent shows a response, on its way to the caller, to the request's trace.
func (s *Stats) Sent(ctx context.Context, resp *protocol.Response) {
	if v, ok := ctx.(*visit); ok && v.stats == s && v.span != nil {
		v.span.addTensors("TENSOR_BACKEND_OUTPUT", resp.Outputs)
	}
}

func (v *visit) end(sample *Sample) {
	o := v.stats.observer
	if v.span != nil {
		o.Tracing.end(v.span, sample)
	}
	if o.access != nil && v.caller != nil {
		o.access.add(v, sample)
	}
}
