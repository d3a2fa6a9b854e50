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
