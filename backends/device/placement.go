// Package device decides where a model's instances run: on which device, and on which cores.
package device

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// A Placement names an instance and the device it runs on.
type Placement struct {
	// Name is Triton's, which the instances of one group repeat on each of its GPUs.
	Name   string
	Kind   pb.ModelInstanceGroup_Kind
	ID     int    // among the devices of its kind
	Device string // for people: cpu, gpu0, npu1
	// CPUs are the cores that its worker is pinned to; empty for the server's own.
	CPUs []int
	// Cores is how many its worker can keep busy. Threads is this instance's
	// share of them, beside the model's other instances there. Both are at least 1.
	Cores, Threads int
}

// Options say how the server places instances. The zero value pins workers near their devices.
type Options struct {
	Affinity Affinity
	// CPU instances are dealt out among the CoreRanges or, with GroupByNUMA, the NUMA nodes.
	CoreRanges  [][]int
	GroupByNUMA bool
	// Policies are Triton's host policies, by name.
	Policies map[string]Policy
	Machine  *Machine // nil for this one
}

// CountParam can be "auto", which gives each CPU group without a count one instance
// a core. It is resolved at load, because repositories move between machines.
const CountParam = "INSTANCE_COUNT"

// maxAutoCount is about as many requests as one client keeps in flight.
// On a larger machine each instance gets several threads instead.
const maxAutoCount = 8

// maxInstances is far above real use, and stops a typo from exhausting the machine.
const maxInstances = 4096

// ErrCPUOnly is Place's refusal of a group that asks for a GPU.
var ErrCPUOnly = errors.New("its backend cannot use one")

// Place completes c's instance groups as Triton does and returns their instances,
// for a backend that cannot use a GPU. A CPU group without a count gets defaultCount.
func (o Options) Place(c *pb.ModelConfig, defaultCount int) ([]Placement, error) {
	return o.place(c, defaultCount, func() ([]GPU, error) { return nil, ErrCPUOnly })
}

// PlaceWithGPUs is Place for a backend that can use CUDA GPUs. KIND_AUTO takes them all, if there are any.
func (o Options) PlaceWithGPUs(c *pb.ModelConfig, defaultCount int) ([]Placement, error) {
	return o.place(c, defaultCount, o.machine().GPUs)
}

func (o Options) place(c *pb.ModelConfig, defaultCount int, findGPUs func() ([]GPU, error)) ([]Placement, error) {
	ranges := o.cpuRanges()
	cpuCount, err := o.cpuCount(c, defaultCount, ranges)
	if err != nil {
		return nil, err
	}
	if len(c.InstanceGroup) == 0 {
		c.InstanceGroup = []*pb.ModelInstanceGroup{{Name: c.Name}}
	}
	var placements []Placement
	for i, group := range c.InstanceGroup {
		group.Name = cmp.Or(group.Name, fmt.Sprintf("%s_%d", c.Name, i))
		gpus, err := resolveKind(group, findGPUs)
		if err != nil {
			return nil, fmt.Errorf("instance group '%s' %w", group.Name, err)
		}
		if group.Count < 1 {
			if group.Count = 1; group.Kind == pb.ModelInstanceGroup_KIND_CPU {
				group.Count = int32(cpuCount)
			}
		}
		if len(placements)+int(group.Count)*max(1, len(group.Gpus)) > maxInstances {
			return nil, fmt.Errorf("instance group '%s' brings the model above %d instances", group.Name, maxInstances)
		}
		for n := range int(group.Count) {
			p := Placement{Name: fmt.Sprintf("%s_%d", group.Name, n), Kind: group.Kind}
			switch group.Kind {
			case pb.ModelInstanceGroup_KIND_GPU:
				for _, id := range group.Gpus {
					p.ID, p.Device = int(id), fmt.Sprintf("gpu%d", id)
					p.CPUs = o.cpus(cmp.Or(group.HostPolicy, fmt.Sprintf("gpu_%d", id)), o.near("sys/bus/pci/devices/"+gpus[id].PCI))
					placements = append(placements, p)
				}
				continue
			case pb.ModelInstanceGroup_KIND_MODEL:
				p.Device, p.CPUs = "model", o.cpus(cmp.Or(group.HostPolicy, "model"), nil)
			default:
				p.Device, p.CPUs = "cpu", o.cpus(cmp.Or(group.HostPolicy, "cpu"), deal(ranges, group, n))
			}
			placements = append(placements, p)
		}
	}
	o.share(placements)
	return placements, nil
}

// cpuCount returns the count of a CPU group that gives none.
func (o Options) cpuCount(c *pb.ModelConfig, defaultCount int, ranges [][]int) (int, error) {
	switch auto := config.Param(c, CountParam); {
	case auto == "auto":
		n := max(1, len(ranges))
		return n * min(max(1, o.cores(union(ranges))/n), maxAutoCount), nil
	case auto != "":
		return 0, fmt.Errorf("parameter %s can only be \"auto\", got %q; give a number as the count of an instance_group", CountParam, auto)
	}
	return cmp.Or(len(ranges), defaultCount), nil
}

// resolveKind replaces KIND_AUTO and fills in a GPU group's list. It returns the machine's GPUs if the group uses any.
func resolveKind(group *pb.ModelInstanceGroup, findGPUs func() ([]GPU, error)) ([]GPU, error) {
	if group.Kind == pb.ModelInstanceGroup_KIND_CPU || group.Kind == pb.ModelInstanceGroup_KIND_MODEL {
		if len(group.Gpus) > 0 {
			return nil, fmt.Errorf("has kind %v but lists gpus", group.Kind)
		}
		return nil, nil
	}
	gpus, err := findGPUs()
	switch {
	case err != nil && (group.Kind == pb.ModelInstanceGroup_KIND_GPU || len(group.Gpus) > 0):
		return nil, fmt.Errorf("asks for a GPU, but %w", err)
	case len(gpus) == 0:
		group.Kind = pb.ModelInstanceGroup_KIND_CPU
		return nil, nil
	}
	group.Kind = pb.ModelInstanceGroup_KIND_GPU
	if i := slices.IndexFunc(group.Gpus, func(id int32) bool { return id < 0 || int(id) >= len(gpus) }); i >= 0 {
		return nil, fmt.Errorf("asks for GPU %d, but the visible GPUs are numbered 0 to %d", group.Gpus[i], len(gpus)-1)
	}
	if len(group.Gpus) == 0 {
		for id := range gpus {
			group.Gpus = append(group.Gpus, int32(id))
		}
	}
	return gpus, nil
}

// An NPUFamily is the sysfs path of a maker's NPUs, less their number.
type NPUFamily string

// The families of NPU.
const (
	Intel      NPUFamily = "sys/class/accel/accel"
	Rebellions NPUFamily = "sys/class/rebellions/rbln"
)

// OnNPU moves p to an NPU and, unless it is pinned already, to the cores near it.
// The backend's runtime says whether that NPU exists.
func (o Options) OnNPU(p Placement, family NPUFamily, id int) Placement {
	p.ID, p.Device = id, fmt.Sprintf("npu%d", id)
	if len(p.CPUs) == 0 {
		p.CPUs = o.near(fmt.Sprintf("%s%d/device", family, id))
		p.Cores = o.cores(p.CPUs)
		p.Threads = min(p.Threads, p.Cores)
	}
	return p
}
