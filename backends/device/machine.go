package device

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"
)

// A Machine is what placement knows of a host.
type Machine struct {
	Root fs.FS // holds sys and proc
	// Mask holds the cores that the server was started on, and Cpuset all that its cgroup allows.
	Mask, Cpuset []int
	// GPUs returns at least one, in CUDA's order, or says why there is none.
	GPUs func() ([]GPU, error)

	quotaOnce  sync.Once
	quotaCores int
}

var thisMachine = sync.OnceValue(func() *Machine {
	// The kernel cuts a full mask down to the cpuset, whatever the cgroup version and its mounts.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var mask, cpuset unix.CPUSet
	_ = unix.SchedGetaffinity(0, &mask)
	cpuset.Fill()
	_ = unix.SchedSetaffinity(0, &cpuset) // where a sandbox forbids it, the mask is all there is
	_ = unix.SchedGetaffinity(0, &cpuset)
	_ = unix.SchedSetaffinity(0, &mask)
	return &Machine{Root: os.DirFS("/"), Mask: listCPUs(mask.IsSet), Cpuset: listCPUs(cpuset.IsSet), GPUs: GPUs}
})

// read returns a file's text, or nothing if this kernel or container lacks it.
func (m *Machine) read(name string) string {
	text, _ := fs.ReadFile(m.Root, name)
	return strings.TrimSpace(string(text))
}

func (m *Machine) readCPUs(name string) []int {
	cpus, _ := ParseCPUs(m.read(name)) // a node with memory alone has an empty list
	return cpus
}

// quota returns the tightest CPU quota of the server's cgroup and its parents, in cores, rounded up.
// GOMAXPROCS will not do: it never goes below 2, and follows the gateway's mask rather than a worker's.
func (m *Machine) quota() int {
	m.quotaOnce.Do(func() {
		m.quotaCores = math.MaxInt
		for line := range strings.Lines(m.read("proc/self/cgroup")) {
			fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
			if len(fields) < 3 || (fields[1] != "" && !slices.Contains(strings.Split(fields[1], ","), "cpu")) {
				continue
			}
			for group, done := path.Join("/", fields[2]), false; !done; group, done = path.Dir(group), group == "/" {
				m.quotaCores = min(m.quotaCores, m.quotaOf(path.Join("sys/fs/cgroup", fields[1], group)))
			}
		}
	})
	return m.quotaCores
}

// quotaOf reads one cgroup's folder, of version 2 or 1.
func (m *Machine) quotaOf(dir string) int {
	var quota, period int
	text := m.read(dir+"/cpu.max") + m.read(dir+"/cpu.cfs_quota_us") + " " + m.read(dir+"/cpu.cfs_period_us")
	if _, err := fmt.Sscan(text, &quota, &period); err != nil || quota <= 0 || period <= 0 {
		return math.MaxInt // "max", or -1
	}
	return (quota + period - 1) / period
}
