package rest

import (
	"context"
	"errors"
	"net/http"

	"github.com/gofiber/fiber/v2"
	"github.com/gofiber/fiber/v2/middleware/adaptor"
	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
	"github.com/neso/neso/protocol/pb"
)

// methods returns the handler for the routes in rest.yaml.
func (s *server) methods() (fiber.Handler, error) {
	mux := runtime.NewServeMux(
		runtime.WithMarshalerOption(runtime.MIMEWildcard, &dialect{runtime.JSONPb{UnmarshalOptions: protojson.UnmarshalOptions{DiscardUnknown: true}}}),
		runtime.WithDisablePathLengthFallback(),
		runtime.WithForwardResponseOption(func(_ context.Context, w http.ResponseWriter, m proto.Message) error {
			if health, ok := m.(interface{ GetReady() bool }); ok && !health.GetReady() {
				w.WriteHeader(http.StatusBadRequest)
			}
			return nil
		}),
		runtime.WithErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, err error) {
			err = protocol.FromGRPC(err)
			sendError(w, protocol.KindOf(err).HTTPStatus(), err)
		}),
		runtime.WithRoutingErrorHandler(func(_ context.Context, _ *runtime.ServeMux, _ runtime.Marshaler, w http.ResponseWriter, _ *http.Request, status int) {
			sendError(w, status, errors.New(http.StatusText(status)))
		}),
	)
	err := pb.RegisterGRPCInferenceServiceHandlerServer(context.Background(), mux, s.Service)
	serve := adaptor.HTTPHandler(mux)
	return func(c *fiber.Ctx) error {
		stream, size, err := s.body(c)
		if err != nil {
			return err
		}
		body, err := httpbody.Read(stream, size, nil)
		if err != nil {
			return err
		}
		c.Request().SetBodyRaw(body.Data)
		return serve(c)
	}, err
}

func sendError(w http.ResponseWriter, status int, err error) {
	w.Header().Set(fiber.HeaderContentType, fiber.MIMEApplicationJSON)
	w.WriteHeader(status)
	_, _ = w.Write(errorBody(err)) // into a buffer
}

// dialect writes each response as Triton's HTTP server does.
type dialect struct{ runtime.JSONPb }

func (d *dialect) Marshal(v any) ([]byte, error) {
	switch m := v.(type) {
	case *pb.ServerLiveResponse, *pb.ServerReadyResponse, *pb.ModelReadyResponse:
		return nil, nil // the status says it all
	case *pb.ModelConfigResponse:
		return pb.JSON(m.Config)
	case proto.Message:
		return pb.JSON(m)
	}
	return d.JSONPb.Marshal(v)
}
