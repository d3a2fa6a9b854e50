package device

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/neso/neso/protocol/pb"
)

// AffinityVariable names the environment variable that holds an Affinity.
const AffinityVariable = "NESO_NUMA_AWARE_WORKER_AFFINITY"

// An Affinity says when workers are pinned.
type Affinity string

// The affinities.
const (
	PinUnlessConstrained Affinity = "" // a mask that the server was started with is respected
	PinNever             Affinity = "0"
	PinAlways            Affinity = "1" // anywhere in the cgroup's cpuset
)

// A Policy gives some instances their cores: those listed, or else those of a NUMA node.
type Policy struct {
	CPUs []int
	Node int
}

// Check refuses options that this machine cannot honour.
func (o Options) Check() error {
	if !slices.Contains([]Affinity{PinUnlessConstrained, PinNever, PinAlways}, o.Affinity) {
		return fmt.Errorf("%s must be 1, 0 or unset, got %q", AffinityVariable, o.Affinity)
	}
	if o.GroupByNUMA && len(o.CoreRanges) > 0 {
		return errors.New("CPU workers can be grouped by NUMA node or given core ranges, but not both")
	}
	if o.Affinity == PinNever {
		return nil
	}
	allowed := o.allowed()
	wanted := slices.Clone(o.CoreRanges)
	for name, policy := range o.Policies {
		if wanted = append(wanted, policy.CPUs); len(o.policyCPUs(policy)) == 0 {
			return fmt.Errorf("host policy '%s' has none of the cores that the server may use (%s)", name, FormatCPUs(allowed))
		}
	}
	for _, cpus := range wanted {
		if len(intersect(cpus, allowed)) < len(cpus) {
			return fmt.Errorf("cores %s are not all among those that the server may use (%s)", FormatCPUs(cpus), FormatCPUs(allowed))
		}
	}
	return nil
}

func (o Options) machine() *Machine {
	if o.Machine != nil {
		return o.Machine
	}
	return thisMachine()
}

// allowed returns the cores that a worker may be pinned to.
func (o Options) allowed() []int {
	if o.Affinity == PinAlways {
		return o.machine().Cpuset
	}
	return o.machine().Mask
}

// near returns the cores to pin the workers of a device to, given its sysfs folder; or none.
func (o Options) near(device string) []int {
	m := o.machine()
	if o.Affinity == PinNever || (o.Affinity != PinAlways && !slices.Equal(m.Mask, m.Cpuset)) {
		return nil
	}
	if cpus := intersect(m.readCPUs(device+"/local_cpulist"), m.Cpuset); !slices.Equal(cpus, m.Mask) {
		return cpus
	}
	return nil
}

// cpuRanges returns the sets of cores that CPU instances are dealt out among.
func (o Options) cpuRanges() (ranges [][]int) {
	switch {
	case o.Affinity == PinNever:
		return nil
	case !o.GroupByNUMA:
		return o.CoreRanges
	}
	for _, node := range o.machine().readCPUs("sys/devices/system/node/online") {
		if cpus := o.policyCPUs(Policy{Node: node}); len(cpus) > 0 {
			ranges = append(ranges, cpus)
		}
	}
	return ranges
}

func (o Options) policyCPUs(p Policy) []int {
	if len(p.CPUs) == 0 {
		p.CPUs = o.machine().readCPUs(fmt.Sprintf("sys/devices/system/node/node%d/cpulist", p.Node))
	}
	return intersect(p.CPUs, o.allowed())
}

// cpus returns the cores of the named policy or, if there is no such policy, the fallback.
func (o Options) cpus(policy string, fallback []int) []int {
	if p, ok := o.Policies[policy]; ok && o.Affinity != PinNever {
		return o.policyCPUs(p)
	}
	return fallback
}

// deal returns the range of a group's nth instance. A group that cannot fill the ranges
// evenly starts at one chosen by its name, so that small models do not all share the first.
func deal(ranges [][]int, group *pb.ModelInstanceGroup, n int) []int {
	if len(ranges) == 0 {
		return nil
	}
	if int(group.Count)%len(ranges) != 0 {
		n += int(crc32.ChecksumIEEE([]byte(group.Name)) >> 16)
	}
	return ranges[n%len(ranges)]
}

// cores returns how many cores a process pinned to cpus can keep busy.
func (o Options) cores(cpus []int) int {
	m := o.machine()
	if len(cpus) == 0 {
		cpus = m.Mask
	}
	return max(1, min(len(cpus), m.quota()))
}

// share fills in Cores and Threads. A model's sets of cores divide the CPU quota among them.
func (o Options) share(placements []Placement) {
	instances := map[string]int{}
	for _, p := range placements {
		instances[FormatCPUs(p.CPUs)]++
	}
	quota := max(1, o.machine().quota()/len(instances))
	for i := range placements {
		p := &placements[i]
		p.Cores = min(o.cores(p.CPUs), quota)
		p.Threads = max(1, p.Cores/instances[FormatCPUs(p.CPUs)])
	}
}
