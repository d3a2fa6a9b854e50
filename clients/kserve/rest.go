package kserve

import (
	"context"
	"encoding/json"
	"errors"
	"net/url"
	"slices"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol/httpbody"
	"github.com/neso/neso/protocol/pb"
)

func modelPath(name, version string) string {
	if version == "" {
		return "/v2/models/" + url.PathEscape(name)
	}
	return "/v2/models/" + url.PathEscape(name) + "/versions/" + url.PathEscape(version)
}

// call makes a gRPC call by its REST route.
func (t *httpTransport) call(ctx context.Context, m method, in, out proto.Message) error {
	_, err := t.exchange(ctx, m.verb, m.path, "",
		func([]byte) (body httpbody.Body, err error) {
			if value := restRequest(in); value != nil {
				body.JSON, err = json.Marshal(value)
			}
			return body, err
		},
		func(src httpbody.Source) error { return restResponse(src.JSON, out) })
	if _, refused := errors.AsType[statusError](err); refused {
		switch out.(type) {
		case *pb.ServerLiveResponse, *pb.ServerReadyResponse, *pb.ModelReadyResponse:
			return nil // the status is the answer
		}
	}
	return err
}

// restRequest returns the body that stands for a message, or nil if its path says it all.
func restRequest(in proto.Message) any {
	switch in := in.(type) {
	case *pb.RepositoryIndexRequest:
		return map[string]any{"ready": in.Ready}
	case *pb.SystemSharedMemoryRegisterRequest:
		return map[string]any{"key": in.Key, "offset": in.Offset, "byte_size": in.ByteSize}
	case interface {
		GetParameters() map[string]*pb.ModelRepositoryParameter
	}:
		parameters := map[string]any{}
		for name, choice := range in.GetParameters() {
			for _, value := range pb.Plain(choice) {
				parameters[name] = value
			}
		}
		return map[string]any{"parameters": parameters}
	}
	return nil
}

func restResponse(body []byte, out proto.Message) error {
	unmarshal := protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal
	switch out := out.(type) {
	case *pb.ServerLiveResponse:
		out.Live = true
	case *pb.ServerReadyResponse:
		out.Ready = true
	case *pb.ModelReadyResponse:
		out.Ready = true
	case *pb.ModelConfigResponse:
		out.Config = &pb.ModelConfig{}
		return unmarshal(body, out.Config)
	case *pb.RepositoryIndexResponse:
		return unmarshal(slices.Concat([]byte(`{"models":`), body, []byte("}")), out)
	case *pb.SystemSharedMemoryStatusResponse:
		var regions []*pb.SystemSharedMemoryStatusResponse_RegionStatus
		err := json.Unmarshal(body, &regions)
		out.Regions = map[string]*pb.SystemSharedMemoryStatusResponse_RegionStatus{}
		for _, region := range regions {
			out.Regions[region.GetName()] = region
		}
		return err
	default:
		if len(body) > 0 {
			return unmarshal(body, out)
		}
	}
	return nil
}
