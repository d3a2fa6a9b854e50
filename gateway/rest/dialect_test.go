package rest

import (
	"bytes"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol/pb"
)

var dialectCases = []struct {
	message    proto.Message
	json, want string
}{
	{&pb.RepositoryModelLoadRequest{}, `{"parameters":{"config":"{}","file:1/a":"aGk="}}`,
		`parameters{key:"config" value{string_param:"{}"}} parameters{key:"file:1/a" value{bytes_param:"hi"}}`},
	{&pb.RepositoryModelUnloadRequest{}, `{"parameters":{"unload_dependents":true}}`, `parameters{key:"unload_dependents" value{bool_param:true}}`},
	{&pb.TraceSettingRequest{}, `{"trace_level":["OFF"],"trace_rate":5,"trace_count":null}`,
		`settings{key:"trace_level" value{value:"OFF"}} settings{key:"trace_rate" value{value:"5"}} settings{key:"trace_count" value{}}`},
	{&pb.LogSettingsRequest{}, `{"log_info":false,"log_verbose_level":2}`,
		`settings{key:"log_info" value{bool_param:false}} settings{key:"log_verbose_level" value{uint32_param:2}}`},
	{&pb.RepositoryIndexRequest{}, " \n", ``},
}

func TestTheDialectBecomesTheServicesMessages(t *testing.T) {
	for _, c := range dialectCases {
		got, want := proto.Clone(c.message), proto.Clone(c.message)
		if err := prototext.Unmarshal([]byte(c.want), want); err != nil {
			t.Fatal(err)
		}
		if err := new(dialect).NewDecoder(strings.NewReader(c.json)).Decode(got); err != nil || !proto.Equal(got, want) {
			t.Errorf("%s: got %v, %v", c.json, got, err)
		}
	}
}

// Whatever decodes must be a message that a gRPC client could have sent.
func FuzzDialect(f *testing.F) {
	for i, c := range dialectCases {
		f.Add(uint8(i), []byte(c.json))
	}
	f.Fuzz(func(t *testing.T, kind uint8, text []byte) {
		message := proto.Clone(dialectCases[int(kind)%len(dialectCases)].message)
		if new(dialect).NewDecoder(bytes.NewReader(text)).Decode(message) == nil {
			if _, err := proto.Marshal(message); err != nil {
				t.Error(err)
			}
		}
	})
}
