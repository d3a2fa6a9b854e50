package main

import (
	"slices"
	"time"

	"github.com/prometheus/procfs"

	"github.com/neso/neso/perf/launch"
)

type usage struct {
	cpu    time.Duration
	memory float64 // PSS, in MiB
}

// usageOf adds up the servers and all their descendants. Reading memory is slow, so it is optional.
func usageOf(servers []*launch.Server, withMemory bool) (total usage) {
	var tree []int
	for _, s := range servers {
		tree = append(tree, s.Process.Pid)
	}
	all, _ := procfs.AllProcs() // processes come and go; one that cannot be read is not ours
	children := map[int][]int{}
	for _, p := range all {
		if stat, err := p.Stat(); err == nil {
			children[stat.PPID] = append(children[stat.PPID], p.PID)
		}
	}
	for i := 0; i < len(tree); i++ {
		tree = append(tree, children[tree[i]]...)
	}
	for _, p := range slices.DeleteFunc(all, func(p procfs.Proc) bool { return !slices.Contains(tree, p.PID) }) {
		stat, _ := p.Stat()
		if total.cpu += time.Duration(stat.CPUTime() * float64(time.Second)); withMemory {
			maps, _ := p.ProcSMapsRollup()
			total.memory += float64(maps.Pss) / (1 << 20)
		}
	}
	return total
}
