package rpc

import (
	"context"

	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// TraceSetting implements the RPC.
func (s *Service) TraceSetting(_ context.Context, req *pb.TraceSettingRequest) (*pb.TraceSettingResponse, error) {
	if req.ModelName != "" {
		if _, err := s.Repository.Model(req.ModelName, ""); err != nil {
			return nil, protocol.InvalidArgument.Errorf("Request for unknown model : %s", req.ModelName)
		}
	}
	changes := map[string][]string{}
	for key, setting := range req.Settings {
		changes[key] = setting.GetValue()
	}
	settings, err := s.Observer.Tracing.Settings(req.ModelName, changes)
	if err != nil {
		return nil, err
	}
	resp := &pb.TraceSettingResponse{Settings: map[string]*pb.TraceSettingResponse_SettingValue{}}
	for key, values := range settings {
		resp.Settings[key] = &pb.TraceSettingResponse_SettingValue{Value: values}
	}
	return resp, nil
}

// LogSettings implements the RPC.
func (s *Service) LogSettings(_ context.Context, req *pb.LogSettingsRequest) (*pb.LogSettingsResponse, error) {
	o, err := s.Observer.Logging.Update(func(o *observe.LogOptions) error {
		for key, value := range req.Settings {
			if err := setLog(o, key, value); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	settings := map[string]*pb.LogSettingsResponse_SettingValue{
		"log_verbose_level": {ParameterChoice: &pb.LogSettingsResponse_SettingValue_Uint32Param{Uint32Param: o.Verbose}},
	}
	for key, text := range map[string]string{"log_file": o.File, "log_format": o.Format} {
		settings[key] = &pb.LogSettingsResponse_SettingValue{ParameterChoice: &pb.LogSettingsResponse_SettingValue_StringParam{StringParam: text}}
	}
	for key, off := range levels(&o) {
		settings[key] = &pb.LogSettingsResponse_SettingValue{ParameterChoice: &pb.LogSettingsResponse_SettingValue_BoolParam{BoolParam: !*off}}
	}
	return &pb.LogSettingsResponse{Settings: settings}, nil
}

func levels(o *observe.LogOptions) map[string]*bool {
	return map[string]*bool{"log_info": &o.NoInfo, "log_warning": &o.NoWarning, "log_error": &o.NoError}
}

// setLog ignores keys that it does not know, as Triton does.
func setLog(o *observe.LogOptions, key string, value *pb.LogSettingsRequest_SettingValue) error {
	var want string
	switch choice, off := value.GetParameterChoice(), levels(o)[key]; {
	case key == "log_file":
		return protocol.Unsupported.Errorf("log file location can not be updated through network protocol")
	case key == "log_format":
		o.Format, want = value.GetStringParam(), unless[*pb.LogSettingsRequest_SettingValue_StringParam](choice, "string")
	case key == "log_verbose_level":
		o.Verbose, want = value.GetUint32Param(), unless[*pb.LogSettingsRequest_SettingValue_Uint32Param](choice, "int32")
	case off != nil:
		*off, want = !value.GetBoolParam(), unless[*pb.LogSettingsRequest_SettingValue_BoolParam](choice, "boolean")
	}
	if want != "" {
		return protocol.InvalidArgument.Errorf("expect %s for '%s'", want, key)
	}
	return nil
}

// unless returns name unless choice is a T.
func unless[T any](choice any, name string) string {
	if _, ok := choice.(T); ok {
		return ""
	}
	return name
}
