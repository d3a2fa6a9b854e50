// Package builtin holds the backends that are written in Go and run inside the gateway.
package builtin

import (
	"context"
	"fmt"
	"strings"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
)

// serve gives every instance of the model the same function.
func serve(spec *backends.Spec, run backends.Func) (*backends.Model, error) {
	placements, err := spec.Devices.Place(spec.Config, 1)
	model := &backends.Model{}
	for _, placement := range placements {
		placement.CPUs = nil // it runs in the gateway, which is not pinned
		model.Instances = append(model.Instances, &backends.Instance{Placement: placement, Executor: run})
	}
	return model, err
}

// Identity loads a model that returns each INPUTn as OUTPUTn.
func Identity(_ context.Context, spec *backends.Spec) (*backends.Model, error) {
	outputOf := map[string]string{}
	for _, out := range spec.Config.Output {
		input := "INPUT" + strings.TrimPrefix(out.Name, "OUTPUT")
		if config.Find(spec.Config.Input, input).GetDataType() != out.DataType {
			return nil, fmt.Errorf("the identity backend copies INPUTn to OUTPUTn, but output '%s' has no input '%s' of its type", out.Name, input)
		}
		outputOf[input] = out.Name
	}
	return serve(spec, func(call *backends.Call) ([]protocol.Tensor, error) {
		outputs := make([]protocol.Tensor, 0, len(call.Inputs))
		for _, t := range call.Inputs {
			if t.Name = outputOf[t.Name]; t.Name != "" {
				outputs = append(outputs, t.Share())
			}
		}
		return outputs, nil
	})
}
