package openvino

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// A target is a value of TARGET_DEVICE: CPU, GPU.1, NPU, or a virtual device such as AUTO:NPU,CPU.
type target string

func targetOf(c *pb.ModelConfig) target {
	return target(strings.ToUpper(cmp.Or(config.Param(c, "TARGET_DEVICE"), "CPU")))
}

// family is the target without its number or list.
func (t target) family() string {
	family, _, _ := strings.Cut(strings.ReplaceAll(string(t), ":", "."), ".")
	return family
}

// devices returns the real ones that the target names.
func (t target) devices() (names []string) {
	list := string(t)
	if slices.Contains([]string{"AUTO", "MULTI", "HETERO", "BATCH"}, t.family()) {
		_, list, _ = strings.Cut(list, ":")
	}
	for name := range strings.SplitSeq(list, ",") {
		if name, _, _ = strings.Cut(strings.TrimSpace(name), "("); name != "" && name[0] != '-' {
			names = append(names, name)
		}
	}
	return names
}

// check refuses a target that names a device which is not among those available.
func (t target) check(available []string) error {
	for _, name := range t.devices() {
		same := func(have string) bool { return strings.TrimSuffix(have, ".0") == strings.TrimSuffix(name, ".0") }
		if !slices.ContainsFunc(available, same) {
			return fmt.Errorf("TARGET_DEVICE asks for %s, but OpenVINO finds only %s; check the device's driver and permissions", name, strings.Join(available, ", "))
		}
	}
	return nil
}

// place takes the device from TARGET_DEVICE, since an instance group's GPUs are CUDA's.
func place(spec *backends.Spec, _ string) ([]device.Placement, error) {
	placements, err := spec.Devices.Place(spec.Config, 1)
	if err != nil {
		return nil, fmt.Errorf("%w; the openvino backend takes its device from the parameter TARGET_DEVICE", err)
	}
	t := targetOf(spec.Config)
	for i, p := range placements {
		if t.family() == "NPU" {
			id, _ := strconv.Atoi(strings.TrimPrefix(string(t), "NPU.")) // a plain NPU is the first
			placements[i] = spec.Devices.OnNPU(p, device.Intel, id)
		} else {
			placements[i].Device = strings.ToLower(string(t))
		}
	}
	return placements, nil
}
