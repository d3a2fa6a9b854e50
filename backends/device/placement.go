// Package device decides where a model's instances run.
package device

import (
	"cmp"
	"fmt"
	"runtime"

	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// A Placement names an instance and the device it runs on.
type Placement struct {
	Name string
	Kind pb.ModelInstanceGroup_Kind
	ID   int // among the devices of its kind
	// CPUs are the cores that its worker is pinned to; empty for the server's own.
	CPUs []int
}

// Options say how the server places instances.
type Options struct{}

// CountParam, set to "auto", gives each CPU group without a count one instance
// a core. It is resolved at load, because repositories move between machines.
const CountParam = "INSTANCE_COUNT"

// maxAutoCount is about as many requests as one client keeps in flight.
// On a larger machine each instance gets several threads instead.
const maxAutoCount = 8

// maxInstances is far above real use, and stops a typo from exhausting the machine.
const maxInstances = 4096

// Cores returns how many cores this process can keep busy, within its mask and its CPU quota.
func Cores() int { return runtime.GOMAXPROCS(0) }

// Place completes c's instance groups as Triton does and returns their instances.
// A CPU group without a count gets defaultCount.
func (Options) Place(c *pb.ModelConfig, defaultCount int) ([]Placement, error) {
	switch auto := config.Param(c, CountParam); auto {
	case "":
	case "auto":
		defaultCount = min(Cores(), maxAutoCount)
	default:
		return nil, fmt.Errorf("parameter %s can only be \"auto\", got %q; give a number as the count of an instance_group", CountParam, auto)
	}
	if len(c.InstanceGroup) == 0 {
		c.InstanceGroup = []*pb.ModelInstanceGroup{{Name: c.Name}}
	}
	var placements []Placement
	for i, group := range c.InstanceGroup {
		group.Name = cmp.Or(group.Name, fmt.Sprintf("%s_%d", c.Name, i))
		if group.Kind == pb.ModelInstanceGroup_KIND_GPU || len(group.Gpus) > 0 {
			return nil, fmt.Errorf("instance group '%s' asks for a GPU, but none is available", group.Name)
		}
		if group.Kind == pb.ModelInstanceGroup_KIND_AUTO {
			group.Kind = pb.ModelInstanceGroup_KIND_CPU
		}
		if group.Count < 1 {
			group.Count = int32(defaultCount)
		}
		if len(placements)+int(group.Count) > maxInstances {
			return nil, fmt.Errorf("instance group '%s' brings the model above %d instances", group.Name, maxInstances)
		}
		for n := range group.Count {
			placements = append(placements, Placement{Name: fmt.Sprintf("%s_%d", group.Name, n), Kind: group.Kind})
		}
	}
	return placements, nil
}
