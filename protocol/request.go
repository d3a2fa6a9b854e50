package protocol

import "time"

// A Request asks a model for one inference. It owns its inputs.
type Request struct {
	Model   string
	Version string // empty for the highest that is ready
	ID      string
	Inputs  []Tensor
	Outputs []Output // empty for all of them
	Params  Params   // those that have no field below

	Sequence Sequence
	Priority uint64        // 1 is the highest; 0 is the model's default
	Timeout  time.Duration // in the queue; 0 is the model's default
	// BinaryOutputs asks HTTP for raw bytes in each output that does not say otherwise.
	BinaryOutputs bool
	// EmptyFinal asks a stream to pass on a last response that has no outputs.
	EmptyFinal bool

	// Queued, if set, is called once the request has its place in line, so that
	// a caller can keep requests in order without waiting for their responses.
	// It is not called for a request that fails before that.
	Queued func()
}

// Release releases the request's inputs.
func (r *Request) Release() { Release(r.Inputs) }

// Output returns what the request says about an output, or nil.
func (r *Request) Output(name string) *Output {
	for i := range r.Outputs {
		if r.Outputs[i].Name == name {
			return &r.Outputs[i]
		}
	}
	return nil
}

// Wants reports whether the response should hold the named output.
func (r *Request) Wants(name string) bool { return len(r.Outputs) == 0 || r.Output(name) != nil }

// An Output names a tensor that the caller wants, and the form it should take.
type Output struct {
	Name     string
	Encoding Encoding
	// Classes, above 0, asks for that many top classes instead of the values.
	Classes int
	// Region, if set, is the client's shared memory that receives the data.
	Region *Region
}

// An Encoding says how a tensor's data travels over HTTP.
type Encoding uint8

// The encodings.
const (
	DefaultEncoding Encoding = iota // as Request.BinaryOutputs says
	JSONEncoding
	BinaryEncoding
)

// A Sequence places a request in a series that shares state.
type Sequence struct {
	ID         any // nil for none, else a uint64 above 0 or a string that is not empty
	Start, End bool
}

// A Response is one answer to a Request. It owns its outputs.
type Response struct {
	Model   string
	Version string
	ID      string
	Outputs []Tensor
	Params  Params
	// Err replaces the outputs. A decoupled model may send more responses after it.
	Err error
	// Final marks the request's last response.
	Final bool
}

// FlagOnly reports whether the response says nothing but that it is the last.
func (r *Response) FlagOnly() bool {
	return r.Final && r.Err == nil && len(r.Outputs) == 0 && len(r.Params) == 0
}

// Release releases the response's outputs.
func (r *Response) Release() { Release(r.Outputs) }
