package kserve

import (
	"context"
	"net/http"
	"net/url"

	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol/pb"
)

// ask makes one call. The response is never nil.
func ask[Response any, P interface {
	*Response
	proto.Message
}](ctx context.Context, c *Client, name, verb, path string, in proto.Message) (P, error) {
	out := P(new(Response))
	return out, c.transport.call(ctx, method{"/" + pb.GRPCInferenceService_ServiceDesc.ServiceName + "/" + name, verb, path}, in, out)
}

// ServerLive reports whether the server is running.
func (c *Client) ServerLive(ctx context.Context) (bool, error) {
	resp, err := ask[pb.ServerLiveResponse](ctx, c, "ServerLive", http.MethodGet, "/v2/health/live", &pb.ServerLiveRequest{})
	return resp.Live, err
}

// ServerReady reports whether the server can take requests.
func (c *Client) ServerReady(ctx context.Context) (bool, error) {
	resp, err := ask[pb.ServerReadyResponse](ctx, c, "ServerReady", http.MethodGet, "/v2/health/ready", &pb.ServerReadyRequest{})
	return resp.Ready, err
}

// ServerMetadata returns the server's name, version and extensions.
func (c *Client) ServerMetadata(ctx context.Context) (*pb.ServerMetadataResponse, error) {
	return ask[pb.ServerMetadataResponse](ctx, c, "ServerMetadata", http.MethodGet, "/v2", &pb.ServerMetadataRequest{})
}

// ModelReady reports whether a model can take requests. The empty version is the highest.
func (c *Client) ModelReady(ctx context.Context, name, version string) (bool, error) {
	resp, err := ask[pb.ModelReadyResponse](ctx, c, "ModelReady", http.MethodGet, modelPath(name, version)+"/ready", &pb.ModelReadyRequest{Name: name, Version: version})
	return resp.Ready, err
}

// ModelMetadata returns a model's versions, inputs and outputs.
func (c *Client) ModelMetadata(ctx context.Context, name, version string) (*pb.ModelMetadataResponse, error) {
	return ask[pb.ModelMetadataResponse](ctx, c, "ModelMetadata", http.MethodGet, modelPath(name, version), &pb.ModelMetadataRequest{Name: name, Version: version})
}

// ModelConfig returns a model's complete config.
func (c *Client) ModelConfig(ctx context.Context, name, version string) (*pb.ModelConfig, error) {
	resp, err := ask[pb.ModelConfigResponse](ctx, c, "ModelConfig", http.MethodGet, modelPath(name, version)+"/config", &pb.ModelConfigRequest{Name: name, Version: version})
	return resp.Config, err
}

// ModelStatistics returns counters since each model was loaded.
// The empty name stands for all models, and the empty version for all versions.
func (c *Client) ModelStatistics(ctx context.Context, name, version string) ([]*pb.ModelStatistics, error) {
	path := "/v2/models/stats"
	if name != "" {
		path = modelPath(name, version) + "/stats"
	}
	resp, err := ask[pb.ModelStatisticsResponse](ctx, c, "ModelStatistics", http.MethodGet, path, &pb.ModelStatisticsRequest{Name: name, Version: version})
	return resp.ModelStats, err
}

// RepositoryIndex lists the repository's models, or only those that are ready.
func (c *Client) RepositoryIndex(ctx context.Context, onlyReady bool) ([]*pb.RepositoryIndexResponse_ModelIndex, error) {
	resp, err := ask[pb.RepositoryIndexResponse](ctx, c, "RepositoryIndex", http.MethodPost, "/v2/repository/index", &pb.RepositoryIndexRequest{Ready: onlyReady})
	return resp.Models, err
}

// An Override replaces what the repository holds for a model. The zero value replaces nothing.
type Override struct {
	Config *pb.ModelConfig
	Files  map[string][]byte // by path in the model's folder, such as "1/model.onnx"; needs Config
}

// LoadModel loads or reloads a model, and returns once it is ready.
func (c *Client) LoadModel(ctx context.Context, name string, override Override) error {
	parameters := map[string]*pb.ModelRepositoryParameter{}
	if override.Config != nil {
		config, err := pb.JSON(override.Config)
		if err != nil {
			return err
		}
		parameters["config"] = &pb.ModelRepositoryParameter{ParameterChoice: &pb.ModelRepositoryParameter_StringParam{StringParam: string(config)}}
	}
	for path, data := range override.Files {
		parameters["file:"+path] = &pb.ModelRepositoryParameter{ParameterChoice: &pb.ModelRepositoryParameter_BytesParam{BytesParam: data}}
	}
	_, err := ask[pb.RepositoryModelLoadResponse](ctx, c, "RepositoryModelLoad", http.MethodPost, "/v2/repository/models/"+url.PathEscape(name)+"/load",
		&pb.RepositoryModelLoadRequest{ModelName: name, Parameters: parameters})
	return err
}

// UnloadModel starts to unload a model, and if dependents is set, the models that were loaded for it.
func (c *Client) UnloadModel(ctx context.Context, name string, dependents bool) error {
	_, err := ask[pb.RepositoryModelUnloadResponse](ctx, c, "RepositoryModelUnload", http.MethodPost, "/v2/repository/models/"+url.PathEscape(name)+"/unload",
		&pb.RepositoryModelUnloadRequest{ModelName: name, Parameters: map[string]*pb.ModelRepositoryParameter{
			"unload_dependents": {ParameterChoice: &pb.ModelRepositoryParameter_BoolParam{BoolParam: dependents}},
		}})
	return err
}

// RegisterSharedMemory names a range of the POSIX shared-memory object key. Share is the easy way.
func (c *Client) RegisterSharedMemory(ctx context.Context, name, key string, offset, size uint64) error {
	_, err := ask[pb.SystemSharedMemoryRegisterResponse](ctx, c, "SystemSharedMemoryRegister", http.MethodPost, regionPath(name)+"/register",
		&pb.SystemSharedMemoryRegisterRequest{Name: name, Key: key, Offset: offset, ByteSize: size})
	return err
}

// UnregisterSharedMemory forgets a region. The empty name stands for every client's regions.
func (c *Client) UnregisterSharedMemory(ctx context.Context, name string) error {
	_, err := ask[pb.SystemSharedMemoryUnregisterResponse](ctx, c, "SystemSharedMemoryUnregister", http.MethodPost, regionPath(name)+"/unregister",
		&pb.SystemSharedMemoryUnregisterRequest{Name: name})
	return err
}

// SharedMemoryStatus returns a region, or for the empty name all regions, by name.
func (c *Client) SharedMemoryStatus(ctx context.Context, name string) (map[string]*pb.SystemSharedMemoryStatusResponse_RegionStatus, error) {
	resp, err := ask[pb.SystemSharedMemoryStatusResponse](ctx, c, "SystemSharedMemoryStatus", http.MethodGet, regionPath(name)+"/status",
		&pb.SystemSharedMemoryStatusRequest{Name: name})
	return resp.Regions, err
}

func regionPath(name string) string {
	if name == "" {
		return "/v2/systemsharedmemory"
	}
	return "/v2/systemsharedmemory/region/" + url.PathEscape(name)
}
