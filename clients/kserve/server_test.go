package kserve_test

import (
	"context"
	"io"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	"github.com/neso/neso/protocol/pb"
)

// echo is a plain grpc-go server, with its small default windows. Its models are named for what they do.
type echo struct {
	pb.UnimplementedGRPCInferenceServiceServer
	arrived chan struct{}
}

func (e echo) ModelInfer(ctx context.Context, req *pb.ModelInferRequest) (*pb.ModelInferResponse, error) {
	switch req.ModelName {
	case "missing":
		return nil, status.Error(codes.NotFound, "no modèle, 100% sure")
	case "hang":
		e.arrived <- struct{}{}
		<-ctx.Done()
		return nil, ctx.Err()
	}
	resp := &pb.ModelInferResponse{Id: strings.Join(metadata.ValueFromIncomingContext(ctx, "x-who"), "+"), RawOutputContents: req.RawInputContents}
	for _, input := range req.Inputs {
		resp.Outputs = append(resp.Outputs, &pb.ModelInferResponse_InferOutputTensor{Name: "OUTPUT0", Datatype: input.Datatype, Shape: input.Shape})
	}
	return resp, nil
}

func (e echo) ModelStreamInfer(stream pb.GRPCInferenceService_ModelStreamInferServer) error {
	req, err := stream.Recv()
	if err != nil {
		return err
	}
	resp, _ := e.ModelInfer(stream.Context(), req)
	for range 2 {
		if err := stream.Send(&pb.ModelStreamInferResponse{InferResponse: resp}); err != nil {
			return err
		}
	}
	if _, err := stream.Recv(); err != io.EOF { //nolint:errorlint // as gRPC documents it
		return err
	}
	return nil
}

func serveGRPC(arrived chan struct{}, options ...grpc.ServerOption) (*grpc.Server, string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		panic(err)
	}
	server := grpc.NewServer(append([]grpc.ServerOption{grpc.MaxRecvMsgSize(8 << 20)}, options...)...)
	pb.RegisterGRPCInferenceServiceServer(server, echo{arrived: arrived})
	go server.Serve(listener) //nolint:errcheck // it ends with the server
	return server, listener.Addr().String()
}

// address is the server of the examples.
var address string

func TestMain(m *testing.M) {
	server, at := serveGRPC(nil)
	defer server.Stop()
	address = at
	m.Run()
}
