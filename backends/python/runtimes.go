package python

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// LoadPyTorch is the backends.Loader for TorchScript and .pt2 files.
func LoadPyTorch(ctx context.Context, spec *backends.Spec) (*backends.Model, error) {
	return (&model{module: "neso_worker.pytorch", lanes: 1, place: placeWithGPUs}).load(ctx, spec)
}

// LanesParam is how many batches an NPU has in flight. With 2, one is copied in while the other runs.
const LanesParam = "PARALLEL"

// LoadRBLN is the backends.Loader for Rebellions' NPUs.
func LoadRBLN(ctx context.Context, spec *backends.Spec) (*backends.Model, error) {
	lanes, err := config.IntParam(spec.Config, LanesParam, 2)
	if err != nil || lanes < 1 || lanes > 2 {
		return nil, fmt.Errorf("parameter %s must be 1 or 2", LanesParam)
	}
	return (&model{module: "neso_worker.rbln", lanes: lanes, place: placeOnNPUs}).load(ctx, spec)
}

// placeOnNPUs puts instance group n on NPU n. A config without groups gets one for each NPU.
func placeOnNPUs(ctx context.Context, spec *backends.Spec, env *environment) ([]device.Placement, error) {
	c := spec.Config
	if len(c.InstanceGroup) == 0 {
		count, err := countNPUs(ctx, env)
		if err != nil {
			return nil, err
		}
		for range count {
			c.InstanceGroup = append(c.InstanceGroup, &pb.ModelInstanceGroup{})
		}
	}
	for i, group := range c.InstanceGroup {
		if group.Kind != pb.ModelInstanceGroup_KIND_AUTO && group.Kind != pb.ModelInstanceGroup_KIND_MODEL {
			return nil, fmt.Errorf("instance_group[%d] is %v, but the rbln backend runs only on NPUs: use KIND_MODEL", i, group.Kind)
		}
		group.Kind = pb.ModelInstanceGroup_KIND_MODEL
	}
	placements, err := spec.Devices.Place(c, 1)
	if err != nil {
		return nil, err
	}
	rest := placements
	for npu, group := range c.InstanceGroup {
		for i := range group.Count {
			rest[i] = spec.Devices.OnNPU(rest[i], device.Rebellions, npu)
		}
		rest = rest[group.Count:]
	}
	return placements, nil
}

func countNPUs(ctx context.Context, env *environment) (int, error) {
	cmd := exec.CommandContext(ctx, env.interpreter, "-c", cleanPath+"\nimport rebel\nprint('\\nNPUs:', rebel.device_count())")
	cmd.Env = append(os.Environ(), env.vars...)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("the rbln backend needs Rebellions' SDK in %s: %w: %s", env.interpreter, err, bytes.TrimSpace(out))
	}
	count := 0
	_, answer, _ := bytes.Cut(out, []byte("\nNPUs:")) // the SDK may print too
	if _, err := fmt.Sscan(string(answer), &count); err != nil || count < 1 {
		return 0, errors.New("the RBLN SDK sees no NPU")
	}
	return count, nil
}
