package gateway

import (
	"fmt"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/builtin"
	"github.com/neso/neso/backends/ensemble"
	"github.com/neso/neso/backends/native"
	"github.com/neso/neso/backends/onnxruntime"
	"github.com/neso/neso/backends/openvino"
	"github.com/neso/neso/protocol/config"
)

// loaders holds every backend, by the name that configs use.
var loaders = map[string]backends.Loader{
	config.Ensemble:    ensemble.Load,
	"identity":         builtin.Identity,
	"onnxruntime":      onnxruntime.Runtime.Load,
	"openvino":         openvino.Runtime.Load,
	"yolo_postprocess": builtin.YOLOPostprocess,
	"yolo_preprocess":  builtin.YOLOPreprocess,
}

// Work is the main function of a native runtime's worker process.
func Work(name string) error {
	for _, runtime := range []*native.Runtime{onnxruntime.Runtime, openvino.Runtime} {
		if runtime.Name == name {
			return runtime.Serve()
		}
	}
	return fmt.Errorf("unknown runtime %q", name)
}
