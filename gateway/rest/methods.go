package rest

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/gofiber/fiber/v2"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/gateway/guard"
	"github.com/neso/neso/gateway/rpc"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// methods returns the handler for the routes in rest.yaml.
func (s *Server) methods() (fiber.Handler, error) {
	mux := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, &dialect{}),
		runtime.WithForwardResponseOption(func(_ context.Context, w http.ResponseWriter, m proto.Message) error {
			if health, ok := m.(interface{ GetReady() bool }); ok && !health.GetReady() {
				w.WriteHeader(http.StatusBadRequest)
			}
			return nil
		}),
		runtime.WithErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			if _, refused := errors.AsType[*guard.Refusal](err); !refused {
				err = protocol.FromGRPC(err)
			}
			w.(*exchange).err = err
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, status int) {
			w.(*exchange).err = fiber.NewError(status)
		}),
	)
	err := pb.RegisterGRPCInferenceServiceHandlerClient(context.Background(), mux, pb.NewGRPCInferenceServiceClient(local{Server: s}))
	return func(c *fiber.Ctx) error {
		target, err := url.PathUnescape(c.Path())
		if err != nil {
			return protocol.InvalidArgument.Errorf("%w", err)
		}
		e := &exchange{c: c}
		// The mux gets no headers and no query: either could change the method or its arguments.
		req := (&http.Request{Method: c.Method(), URL: &url.URL{Path: strings.Clone(target)}, Body: http.NoBody}).
			WithContext(context.WithValue(context.Background(), exchangeKey{}, e))
		if c.Context().IsPost() { // health checks take no ticket, so they answer under overload
			ticket, err := s.service.Guard.Admit()
			if err != nil {
				return err
			}
			defer ticket.Return()
			body, err := s.wholeBody(c, &ticket)
			if err != nil {
				return err
			}
			defer body.Release()
			req.Body = io.NopCloser(bytes.NewReader(bytes.TrimPrefix(body.Data, []byte("\uFEFF"))))
		}
		c.Response().Header.SetContentType(fiber.MIMEApplicationJSON)
		mux.ServeHTTP(e, req)
		return e.err
	}, err
}

// An exchange is the mux's view of a fiber response.
type exchange struct {
	c   *fiber.Ctx
	err error
}

type exchangeKey struct{}

func (e *exchange) Header() http.Header { return http.Header{} }

func (e *exchange) WriteHeader(status int) { e.c.Status(status) }

func (e *exchange) Write(p []byte) (int, error) { return e.c.Write(p) }

// local is a gRPC connection that calls the service in this process. A route is restricted by
// the method that it reaches, so no spelling of a path gets round a restriction.
type local struct {
	grpc.ClientConnInterface // no route is a stream
	*Server
}

func (l local) Invoke(ctx context.Context, method string, args, reply any, _ ...grpc.CallOption) error {
	if err := l.options.Restricted.Check(rpc.APIOf(method), headers(ctx.Value(exchangeKey{}).(*exchange).c)); err != nil {
		return err
	}
	methods := pb.GRPCInferenceService_ServiceDesc.Methods
	i := slices.IndexFunc(methods, func(m grpc.MethodDesc) bool { return m.MethodName == path.Base(method) })
	resp, err := methods[i].Handler(l.service, ctx, func(req any) error {
		proto.Merge(req.(proto.Message), args.(proto.Message))
		return nil
	}, nil)
	if err == nil {
		proto.Merge(reply.(proto.Message), resp.(proto.Message))
	}
	return err
}
