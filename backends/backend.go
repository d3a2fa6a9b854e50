// Package backends defines what runs a batch. Its subpackages implement it.
package backends

import (
	"context"
	"path/filepath"
	"strconv"
	"time"

	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// A Loader loads one version of a model. The context bounds the load alone.
type Loader func(context.Context, *Spec) (*Model, error)

// A Spec says what to load.
type Spec struct {
	Env
	// Config belongs to this version. The loader completes it, instance groups included.
	Config  *pb.ModelConfig
	Dir     string // the model's folder
	Version int64
	// Steps holds, for an ensemble, the complete config of each step's model.
	Steps []*pb.ModelConfig
}

// VersionDir returns the folder that holds this version's files.
func (s *Spec) VersionDir() string { return filepath.Join(s.Dir, strconv.FormatInt(s.Version, 10)) }

// File returns the path of the model's main file.
func (s *Spec) File() string { return filepath.Join(s.VersionDir(), s.Config.DefaultModelFilename) }

// A Model is a loaded version. It has either Instances or Direct.
type Model struct {
	Instances []*Instance
	// Direct runs requests with no queue of their own, as an ensemble does.
	Direct protocol.Inferer
	// Close, if set, frees the model. No call is in flight by then.
	Close func()
}

// An Instance is given one lot of batches at a time.
type Instance struct {
	device.Placement
	Executor
	Health *Health // nil if the instance cannot go down
}

// An Executor runs batches.
type Executor interface {
	// Execute runs the batches in order and returns when it can take more.
	// Every call gets a final response: before Execute returns, unless the model is decoupled.
	Execute([]*Batch)
}

// A Batch is the calls of one execution.
type Batch struct {
	Calls []*Call
	Rows  int
	// Start is when the batch began to run. An executor moves it for a batch
	// that waited behind others, and may set how long gathering the inputs
	// and the model itself took, before it responds.
	Start        time.Time
	Input, Infer time.Duration
}

// A Call is a validated request on loan to a backend, until its final response.
// The backend must not write to the inputs, which other steps of an ensemble may share.
type Call struct {
	Ctx context.Context //nolint:containedctx // a batch carries one for each request
	*protocol.Request
	Rows int // its batch size; 1 if the model does not batch
	Sink
}

// A Sink takes a call's responses, and owns them. It never blocks.
type Sink interface {
	Respond(*protocol.Response)
}

// Reply sends the call's only response.
func (c *Call) Reply(outputs []protocol.Tensor, err error) {
	if err != nil {
		protocol.Release(outputs)
		outputs = nil
	}
	c.Respond(&protocol.Response{Outputs: outputs, Err: err, Final: true})
}

// A Func is an Executor that computes each call's outputs on its own.
type Func func(*Call) ([]protocol.Tensor, error)

// Execute implements Executor.
func (f Func) Execute(batches []*Batch) {
	for i, batch := range batches {
		if i > 0 {
			batch.Start = time.Now()
		}
		for _, call := range batch.Calls {
			call.Reply(f(call))
		}
	}
}
