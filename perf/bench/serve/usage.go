package main

import (
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"

	"github.com/neso/neso/perf/launch"
)

type usage struct {
	cpu    time.Duration
	memory float64 // PSS, in MiB
}

// family returns the servers' processes and all their descendants.
func family(servers ...*launch.Server) procfs.Procs {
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
	return slices.DeleteFunc(all, func(p procfs.Proc) bool { return !slices.Contains(tree, p.PID) })
}

// usageOf adds up the servers' families. Reading memory is slow, so it is optional.
func usageOf(withMemory bool, servers ...*launch.Server) (total usage) {
	for _, p := range family(servers...) {
		stat, _ := p.Stat()
		if total.cpu += time.Duration(stat.CPUTime() * float64(time.Second)); withMemory {
			maps, _ := p.ProcSMapsRollup()
			total.memory += float64(maps.Pss) / (1 << 20)
		}
	}
	return total
}

// kill ends servers at once, since Triton takes seconds to drain. Its Python stubs and their shared memory would outlive it.
func kill(servers ...*launch.Server) {
	for _, p := range family(servers...) {
		maps, _ := p.ProcMaps()
		_ = syscall.Kill(p.PID, syscall.SIGKILL) // it may have ended
		for _, m := range maps {
			if strings.HasPrefix(m.Pathname, "/dev/shm/triton_") {
				_ = os.Remove(m.Pathname) // several processes map it
			}
		}
	}
	for _, s := range servers {
		_ = s.Stop() // it reports the kill
	}
}
