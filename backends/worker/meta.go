package worker

import (
	"encoding/json"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/httpbody"
)

// RequestMeta is all that a request holds beside its inputs.
type RequestMeta struct {
	ID      string          `json:"id"`
	Outputs []string        `json:"outputs"`    // empty for all
	Params  json.RawMessage `json:"parameters"` // the reserved ones too
}

// InferMeta is all that a guest's request to another model holds beside its inputs.
type InferMeta struct {
	RequestMeta
	Model   string `json:"model"`
	Version string `json:"version"`
}

// decodeInfer fills in req from an InferMeta.
func decodeInfer(encoded []byte, req *protocol.Request) error {
	var meta InferMeta
	if err := json.Unmarshal(encoded, &meta); err != nil {
		return protocol.InvalidArgument.Errorf("a request to another model: %w", err)
	}
	req.Model, req.Version, req.ID = meta.Model, meta.Version, meta.ID
	for _, name := range meta.Outputs {
		req.Outputs = append(req.Outputs, protocol.Output{Name: name})
	}
	return httpbody.DecodeParams(meta.Params, req.SetParam)
}

// requestMeta encodes a RequestMeta, or returns nothing if it would be empty.
func requestMeta(req *protocol.Request) []byte {
	if req.ID == "" && len(req.Outputs) == 0 && len(req.Params) == 0 && req.Sequence.ID == nil && req.Priority == 0 && req.Timeout == 0 {
		return nil
	}
	b := httpbody.AppendString(append(make([]byte, 0, 128), `{"id":`...), req.ID)
	b = append(b, `,"outputs":[`...)
	for i := range req.Outputs {
		if i > 0 {
			b = append(b, ',')
		}
		b = httpbody.AppendString(b, req.Outputs[i].Name)
	}
	return append(httpbody.AppendParams(append(b, `],"parameters":`...), req.WireParams()), '}')
}
