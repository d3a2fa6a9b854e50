// Package kserve is a client for KServe v2 inference servers, such as Neso and Triton.
package kserve

import (
	"context"
	"math"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/grpcwire"
	"github.com/neso/neso/protocol/pb"
)

// A Client may be used from any number of goroutines. Its errors have a protocol.Kind.
type Client struct {
	conn *grpc.ClientConn
	stub pb.GRPCInferenceServiceClient
}

// Dial returns a gRPC client for host:port. It connects on first use.
func Dial(address string) (*Client, error) {
	conn, err := grpc.NewClient(address,
		grpc.WithTransportCredentials(insecure.NewCredentials()),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(grpcwire.Window),
		grpc.WithStaticConnWindowSize(grpcwire.Window),
		grpc.WithReadBufferSize(grpcwire.SocketBuffer),
		grpc.WithWriteBufferSize(grpcwire.SocketBuffer),
		grpc.WithDefaultCallOptions(grpc.ForceCodecV2(grpcwire.Codec{}), grpc.MaxCallRecvMsgSize(math.MaxInt32)),
	)
	if err != nil {
		return nil, err
	}
	return &Client{conn, pb.NewGRPCInferenceServiceClient(conn)}, nil
}

// Close ends the connection and the calls on it.
func (c *Client) Close() error { return c.conn.Close() }

// Infer runs one request.
func (c *Client) Infer(ctx context.Context, req *protocol.Request) (*protocol.Response, error) {
	resp := &protocol.Response{}
	if err := c.conn.Invoke(ctx, pb.GRPCInferenceService_ModelInfer_FullMethodName, req, resp); err != nil {
		return nil, protocol.FromGRPC(err)
	}
	return resp, nil
}

// ModelReady reports whether a model can take requests. The empty version is the highest.
func (c *Client) ModelReady(ctx context.Context, name, version string) (bool, error) {
	resp, err := c.stub.ModelReady(ctx, &pb.ModelReadyRequest{Name: name, Version: version})
	return resp.GetReady(), protocol.FromGRPC(err)
}

// ModelConfig returns a model's complete config.
func (c *Client) ModelConfig(ctx context.Context, name, version string) (*pb.ModelConfig, error) {
	resp, err := c.stub.ModelConfig(ctx, &pb.ModelConfigRequest{Name: name, Version: version})
	return resp.GetConfig(), protocol.FromGRPC(err)
}
