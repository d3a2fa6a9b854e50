package onnxruntime

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// cudaLibrary lies beside the main library in a build that can use GPUs.
const cudaLibrary = "libonnxruntime_providers_cuda.so"

// place leaves KIND_AUTO on the CPU if this build of the library has no CUDA.
func place(spec *backends.Spec, library string) ([]device.Placement, error) {
	const defaultCount = 2
	if _, err := os.Stat(filepath.Join(filepath.Dir(library), cudaLibrary)); err == nil {
		return spec.Devices.PlaceWithGPUs(spec.Config, defaultCount)
	}
	placements, err := spec.Devices.Place(spec.Config, defaultCount)
	if errors.Is(err, device.ErrCPUOnly) {
		_, absent := device.GPUs()
		return nil, errors.Join(fmt.Errorf("%w: %s was built without CUDA; run `pip install onnxruntime-gpu` and give its capi folder with --backend-directory", err, library), absent)
	}
	return placements, err
}

// A provider is one of ONNX Runtime's execution providers.
type provider struct {
	name    string
	options map[string]string
}

// providers returns those that an instance uses, in order of preference. As in Triton,
// each kind of instance ignores the other kind's accelerators.
func providers(c *pb.ModelConfig, on device.Placement) (list []provider, err error) {
	accelerators := c.GetOptimization().GetExecutionAccelerators()
	if on.Kind != pb.ModelInstanceGroup_KIND_GPU {
		for _, a := range accelerators.GetCpuExecutionAccelerator() {
			if a.Name != "openvino" {
				return nil, fmt.Errorf("unknown cpu_execution_accelerator '%s'; there is only openvino", a.Name)
			}
			list = append(list, provider{a.Name, map[string]string{"device_type": "CPU"}})
		}
		return list, nil
	}
	cuda := map[string]string{"use_tf32": "0"} // an FP32 model computes in FP32 unless its config says otherwise
	for _, key := range []string{"cudnn_conv_algo_search", "gpu_mem_limit", "arena_extend_strategy", "do_copy_in_default_stream"} {
		if value := config.Param(c, key); value != "" {
			cuda[key] = cmp.Or(cudaNames[key+"="+value], value)
		}
	}
	for _, a := range accelerators.GetGpuExecutionAccelerator() {
		switch a.Name {
		case "cuda":
			maps.Copy(cuda, a.Parameters)
		case "tensorrt":
			options, err := tensorRTOptions(a.Parameters)
			if err != nil {
				return nil, err
			}
			list = append(list, provider{a.Name, options})
		default:
			return nil, fmt.Errorf("unknown gpu_execution_accelerator '%s'; there are cuda and tensorrt", a.Name)
		}
	}
	list = append(list, provider{"cuda", cuda}) // takes the nodes that TensorRT cannot
	for _, p := range list {
		for key := range p.options {
			if strings.HasSuffix(key, "user_compute_stream") || key == "default_memory_arena_cfg" || strings.HasPrefix(key, "gpu_external_") {
				return nil, fmt.Errorf("the %s accelerator's parameter '%s' stands for an address in memory, which a config cannot give", p.name, key)
			}
		}
		p.options["device_id"] = strconv.Itoa(on.ID)
	}
	return list, nil
}

// cudaNames spells the numbers of Triton's model parameters as the provider wants them.
var cudaNames = map[string]string{
	"cudnn_conv_algo_search=0": "EXHAUSTIVE", "cudnn_conv_algo_search=1": "HEURISTIC", "cudnn_conv_algo_search=2": "DEFAULT",
	"arena_extend_strategy=0": "kNextPowerOfTwo", "arena_extend_strategy=1": "kSameAsRequested",
}

// tensorRTOptions translates Triton's own names. The provider refuses, by name, any other that it does not know.
func tensorRTOptions(parameters map[string]string) (map[string]string, error) {
	options := map[string]string{}
	for key, value := range parameters {
		switch key {
		case "precision_mode":
			if value == "FP16" || value == "BF16" || value == "INT8" {
				options["trt_"+strings.ToLower(value)+"_enable"] = "1"
			} else if value != "FP32" {
				return nil, fmt.Errorf("precision_mode must be FP32, FP16, BF16 or INT8, got '%s'", value)
			}
		case "max_workspace_size_bytes":
			options["trt_max_workspace_size"] = value
		case "int8_calibration_table_name", "int8_use_native_calibration_table":
			options["trt_"+key] = value
		default:
			options[key] = value
		}
	}
	return options, nil
}
