package rest

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/grpc-ecosystem/grpc-gateway/v2/runtime"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol/pb"
)

// dialect reads and writes the service's messages as Triton's HTTP server does,
// which is often flatter than their protobuf form.
type dialect struct{ runtime.JSONPb }

func (*dialect) Marshal(v any) ([]byte, error) {
	switch m := v.(type) {
	case *pb.RepositoryModelLoadResponse, *pb.RepositoryModelUnloadResponse,
		*pb.SystemSharedMemoryRegisterResponse, *pb.SystemSharedMemoryUnregisterResponse, *pb.CudaSharedMemoryUnregisterResponse:
		return nil, nil // the status says it all
	case *pb.ModelConfigResponse:
		return pb.JSON(m.Config)
	case *pb.RepositoryIndexResponse:
		list := plainList(m.Models)
		for _, entry := range list {
			maps.DeleteFunc(entry, func(_ string, value any) bool { return value == "" })
		}
		return json.Marshal(list)
	case *pb.SystemSharedMemoryStatusResponse:
		list := plainList(slices.Collect(maps.Values(m.Regions)))
		slices.SortFunc(list, func(a, b map[string]any) int { return strings.Compare(a["name"].(string), b["name"].(string)) })
		return json.Marshal(list)
	case *pb.CudaSharedMemoryStatusResponse:
		return json.Marshal(plainList(slices.Collect(maps.Values(m.Regions))))
	case *pb.TraceSettingResponse:
		settings := map[string]any{}
		for key, setting := range m.Settings {
			if settings[key] = strings.Join(setting.GetValue(), ","); key == "trace_level" {
				settings[key] = setting.GetValue()
			}
		}
		return json.Marshal(settings)
	case *pb.LogSettingsResponse:
		settings := map[string]any{}
		for key, setting := range m.Settings {
			for _, choice := range pb.Plain(setting) {
				settings[key] = choice
			}
		}
		return json.Marshal(settings)
	}
	return pb.JSON(v.(proto.Message))
}

func plainList[M proto.Message](messages []M) []map[string]any {
	list := make([]map[string]any, len(messages))
	for i, m := range messages {
		list[i] = pb.Plain(m)
	}
	return list
}

func (*dialect) NewDecoder(r io.Reader) runtime.Decoder {
	return runtime.DecoderFunc(func(v any) error {
		text, err := io.ReadAll(r)
		if !utf8.Valid(text) {
			err = errors.New("it is not UTF-8")
		} else if err == nil && len(bytes.TrimSpace(text)) > 0 {
			err = unmarshal(text, v.(proto.Message))
		}
		if err != nil {
			return fmt.Errorf("failed to parse the JSON body: %w", err)
		}
		return nil
	})
}

func unmarshal(text []byte, message proto.Message) (err error) {
	switch m := message.(type) {
	case *pb.RepositoryModelLoadRequest:
		m.Parameters, err = repositoryParameters(text)
	case *pb.RepositoryModelUnloadRequest:
		m.Parameters, err = repositoryParameters(text)
	case *pb.TraceSettingRequest:
		m.Settings, err = members(text, traceSetting)
	case *pb.LogSettingsRequest:
		m.Settings, err = members(text, logSetting)
	case *pb.SystemSharedMemoryUnregisterRequest, *pb.CudaSharedMemoryUnregisterRequest, *pb.CudaSharedMemoryRegisterRequest:
		// The path says all that is needed.
	default:
		err = protojson.UnmarshalOptions{DiscardUnknown: true}.Unmarshal(text, m)
	}
	return err
}

// members converts each member of a JSON object.
func members[T any](text []byte, convert func(key string, value json.RawMessage) (T, error)) (map[string]T, error) {
	var object map[string]json.RawMessage
	err := json.Unmarshal(text, &object)
	converted := map[string]T{}
	for key, value := range object {
		if converted[key], err = convert(key, value); err != nil {
			return nil, fmt.Errorf("'%s': %w", key, err)
		}
	}
	return converted, err
}

func repositoryParameters(text []byte) (map[string]*pb.ModelRepositoryParameter, error) {
	var body struct{ Parameters json.RawMessage }
	if err := json.Unmarshal(text, &body); err != nil || body.Parameters == nil {
		return nil, err
	}
	return members(body.Parameters, func(key string, value json.RawMessage) (p *pb.ModelRepositoryParameter, err error) {
		p = &pb.ModelRepositoryParameter{}
		switch {
		case strings.HasPrefix(key, "file:"):
			choice := &pb.ModelRepositoryParameter_BytesParam{}
			p.ParameterChoice, err = choice, json.Unmarshal(value, &choice.BytesParam) // base64
		case value[0] == '"':
			choice := &pb.ModelRepositoryParameter_StringParam{}
			p.ParameterChoice, err = choice, json.Unmarshal(value, &choice.StringParam)
		case value[0] == 't' || value[0] == 'f':
			p.ParameterChoice = &pb.ModelRepositoryParameter_BoolParam{BoolParam: value[0] == 't'}
		default:
			choice := &pb.ModelRepositoryParameter_Int64Param{}
			if p.ParameterChoice = choice; json.Unmarshal(value, &choice.Int64Param) != nil {
				err = errors.New("expected a string, a boolean or a whole number")
			}
		}
		return p, err
	})
}

// traceSetting reads a string, a number or a list of strings. Null is the empty list, which resets the setting.
func traceSetting(_ string, value json.RawMessage) (*pb.TraceSettingRequest_SettingValue, error) {
	setting := &pb.TraceSettingRequest_SettingValue{}
	switch value[0] {
	case '[', 'n':
		return setting, json.Unmarshal(value, &setting.Value)
	case '"':
		setting.Value = []string{""}
		return setting, json.Unmarshal(value, &setting.Value[0])
	}
	setting.Value = []string{string(value)}
	return setting, nil
}

func logSetting(_ string, value json.RawMessage) (setting *pb.LogSettingsRequest_SettingValue, err error) {
	setting = &pb.LogSettingsRequest_SettingValue{}
	switch value[0] {
	case 'n':
	case 't', 'f':
		setting.ParameterChoice = &pb.LogSettingsRequest_SettingValue_BoolParam{BoolParam: value[0] == 't'}
	case '"':
		choice := &pb.LogSettingsRequest_SettingValue_StringParam{}
		setting.ParameterChoice, err = choice, json.Unmarshal(value, &choice.StringParam)
	default:
		choice := &pb.LogSettingsRequest_SettingValue_Uint32Param{}
		if setting.ParameterChoice = choice; json.Unmarshal(value, &choice.Uint32Param) != nil {
			err = errors.New("expected a string, a boolean or a whole number of 0 or more")
		}
	}
	return setting, err
}
