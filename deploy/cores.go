package deploy

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"k8s.io/utils/cpuset"

	"github.com/neso/neso/backends/device"
)

// ParseCores reads a list of cores such as "0-23,144-167".
func ParseCores(text string) (cpuset.CPUSet, error) {
	cores, err := device.ParseCPUs(text)
	return cpuset.New(cores...), err
}

// ParseRanges reads one set of cores a replica. Commas separate the sets, as in
// "0-23,24-47", unless bars do, as in "0-23,144-167|24-47,168-191".
func ParseRanges(text string) ([]cpuset.CPUSet, error) {
	separator := ","
	if strings.Contains(text, "|") {
		separator = "|"
	}
	var sets []cpuset.CPUSet
	for entry := range strings.SplitSeq(strings.TrimSuffix(text, separator), separator) {
		set, err := ParseCores(entry)
		if err != nil {
			return nil, err
		}
		sets = append(sets, set)
	}
	return sets, nil
}

// NodeCores returns the cores of each NUMA node in sysfs, apart from the reserved ones.
// With physical, it keeps one hardware thread of each core.
func NodeCores(sysfs fs.FS, reserved cpuset.CPUSet, physical bool) ([]cpuset.CPUSet, error) {
	read := func(name string) (cpuset.CPUSet, error) {
		text, err := fs.ReadFile(sysfs, path.Join("devices/system", name))
		if err != nil {
			return cpuset.New(), err
		}
		return cpuset.Parse(strings.TrimSpace(string(text)))
	}
	nodes, err := read("node/online")
	if err != nil {
		return nil, err
	}
	var sets []cpuset.CPUSet
	for _, node := range nodes.List() {
		cores, err := read(fmt.Sprintf("node/node%d/cpulist", node))
		if err != nil {
			return nil, err
		}
		var kept []int
		for _, core := range cores.Difference(reserved).List() {
			threads, err := read(fmt.Sprintf("cpu/cpu%d/topology/thread_siblings_list", core))
			if err != nil {
				return nil, err
			}
			if !physical || !slices.ContainsFunc(kept, threads.Contains) {
				kept = append(kept, core)
			}
		}
		if len(kept) > 0 { // a node may be memory alone
			sets = append(sets, cpuset.New(kept...))
		}
	}
	if len(sets) == 0 {
		return nil, errors.New("no core is left for a replica")
	}
	return sets, nil
}
