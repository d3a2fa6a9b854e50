package observe

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/neso/neso/protocol"
)

// exportGrace is how long a collector may hold up the server's exit.
const exportGrace = 5 * time.Second

// An exporter sends spans over OTLP/HTTP, under Triton's names, so that saved searches still find them.
type exporter struct {
	provider *sdk.TracerProvider
	tracer   trace.Tracer
	url      string // as shown to clients; empty if the environment gives it
}

func newExporter(o TraceOptions, log *slog.Logger) (*exporter, error) {
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("OpenTelemetry", "error", err) }))
	ctx, e := context.Background(), &exporter{}
	var endpoint []otlptracehttp.Option
	if o.url != nil {
		u := *o.url
		u.Path = cmp.Or(u.Path, "/v1/traces")
		e.url = u.Scheme + "://" + u.Host + u.Path
	} else if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		e.url = "http://localhost:4318/v1/traces"
	}
	if e.url != "" {
		endpoint = append(endpoint, otlptracehttp.WithEndpointURL(e.url))
	}
	client, err := otlptracehttp.New(ctx, endpoint...)
	if err != nil {
		return nil, fmt.Errorf("start OpenTelemetry: %w", err)
	}
	var given []attribute.KeyValue
	for _, pair := range o.resource {
		key, value, _ := strings.Cut(pair, "=")
		given = append(given, attribute.String(key, value))
	}
	service := attribute.String("service.name", "triton-inference-server")
	described, err := resource.New(ctx, resource.WithAttributes(service), resource.WithFromEnv(), resource.WithAttributes(given...))
	if err != nil {
		return nil, fmt.Errorf("start OpenTelemetry: %w", err)
	}
	var batching []sdk.BatchSpanProcessorOption
	for key, n := range o.batching {
		batching = append(batching, map[string]sdk.BatchSpanProcessorOption{
			"bsp_max_queue_size":        sdk.WithMaxQueueSize(n),
			"bsp_schedule_delay":        sdk.WithBatchTimeout(time.Duration(n) * time.Millisecond),
			"bsp_max_export_batch_size": sdk.WithMaxExportBatchSize(n),
		}[key])
	}
	e.provider = sdk.NewTracerProvider(sdk.WithBatcher(client, batching...), sdk.WithResource(described), sdk.WithSampler(sdk.AlwaysSample()))
	e.tracer = e.provider.Tracer("neso")
	return e, nil
}

func (e *exporter) close() {
	ctx, cancel := context.WithTimeout(context.Background(), exportGrace)
	defer cancel()
	if err := e.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}

// spanContext returns the caller's span, which is not valid if it sent none.
func (c *Caller) spanContext() trace.SpanContext {
	if c.TraceParent == "" {
		return trace.SpanContext{}
	}
	headers := propagation.MapCarrier{"traceparent": c.TraceParent, "tracestate": c.TraceState}
	return trace.SpanContextFromContext(propagation.TraceContext{}.Extract(context.Background(), headers))
}

// receive starts a recording's outermost span, within the caller's.
func (e *exporter) receive(ctx context.Context, caller *Caller, r *recording) context.Context {
	ctx, r.server = e.tracer.Start(trace.ContextWithRemoteSpanContext(ctx, caller.spanContext()), "InferRequest",
		trace.WithSpanKind(trace.SpanKindServer),
		trace.WithAttributes(attribute.String("network.protocol.name", caller.Protocol), attribute.String("client.address", caller.Address)))
	return ctx
}

func (e *exporter) begin(ctx context.Context, s *span, req *protocol.Request) context.Context {
	name := clip(s.subject.Config.Name)
	version, _ := strconv.ParseInt(s.subject.Version, 10, 64)
	ctx, s.model = e.tracer.Start(ctx, name, trace.WithAttributes(
		attribute.String("triton.model_name", name), attribute.Int64("triton.model_version", version),
		attribute.Int64("triton.trace_id", int64(s.id)), attribute.Int64("triton.trace_parent_id", int64(s.parent)),
	))
	if req.ID != "" {
		s.model.SetAttributes(attribute.String("triton.request_id", clip(req.ID)))
	}
	return ctx
}

func (e *exporter) end(s *span, sample *Sample) {
	if moments := sample.computeMoments(); moments != nil {
		ctx, start := trace.ContextWithSpan(context.Background(), s.model), sample.computeStart()
		_, queue := e.tracer.Start(ctx, "queue", trace.WithTimestamp(sample.Start))
		queue.End(trace.WithTimestamp(start))
		_, compute := e.tracer.Start(ctx, "compute", trace.WithTimestamp(start), trace.WithAttributes(
			attribute.String("neso.instance", clip(sample.Instance)), attribute.String("neso.device", sample.Device), attribute.Int64("neso.batch", int64(sample.Batch)),
		))
		addEvents(compute, moments)
		compute.End(trace.WithTimestamp(start.Add(sample.Compute.total())))
	}
	addEvents(s.model, sample.requestMoments())
	if sample.Cache != NotCached {
		s.model.SetAttributes(attribute.String("neso.cache", cacheResults[sample.Cache]))
	}
	spans := []trace.Span{s.model}
	if s.parent == 0 {
		spans = append(spans, s.server)
	}
	for _, span := range spans {
		if sample.Err != nil {
			span.SetStatus(codes.Error, clip(sample.Err.Error()))
		}
		span.End(trace.WithTimestamp(sample.End))
	}
}

func addEvents(span trace.Span, moments []moment) {
	for _, m := range moments {
		span.AddEvent(m.name, trace.WithTimestamp(m.at))
	}
}
