package llm

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"k8s.io/utils/cpuset"
)

// A machine is the one that the sweep runs on.
type machine struct {
	Processor     string   `json:"processor"`
	Optimizations string   `json:"optimizations"` // its widest instructions for matrices
	Threads       int      `json:"threads"`
	Nodes         []string `json:"numaNodes"` // the threads of each that has any
	MemoryGB      float64  `json:"memoryGB"`
	Kernel        string   `json:"kernel"`

	allowed cpuset.CPUSet
	cores   []cpuset.CPUSet // for each node, one allowed thread of each core
}

// root is the file system that holds proc and sys.
var root = os.DirFS("/")

// readLine returns a file of proc or sys, or "" for one that this kernel lacks.
func readLine(root fs.FS, path string) string {
	text, _ := fs.ReadFile(root, path)
	return strings.TrimSpace(string(text))
}

// field returns what follows the first "name:" in a file of proc.
func field(text, name string) string {
	for line := range strings.Lines(text) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == name {
			return strings.TrimSpace(value)
		}
	}
	return ""
}

func memoryGB(root fs.FS, name string) float64 {
	kB, _ := strconv.ParseFloat(strings.TrimSuffix(field(readLine(root, "proc/meminfo"), name), " kB"), 64)
	return kB / (1 << 20)
}

func readMachine(root fs.FS) machine {
	set := func(list string) cpuset.CPUSet {
		cpus, _ := cpuset.Parse(list) // the kernel's lists are well formed
		return cpus
	}
	info, online := readLine(root, "proc/cpuinfo"), set(readLine(root, "sys/devices/system/cpu/online"))
	m := machine{
		Processor: cmp.Or(field(info, "model name"), absent), Optimizations: absent, Threads: online.Size(),
		MemoryGB: float64(int(memoryGB(root, "MemTotal") + 0.5)), Kernel: readLine(root, "proc/sys/kernel/osrelease"),
		allowed: set(field(readLine(root, "proc/self/status"), "Cpus_allowed_list")).Intersection(online),
	}
	flags := strings.Fields(field(info, "flags") + " " + field(info, "Features"))
	for _, known := range [][2]string{{"asimd", "NEON"}, {"sve", "SVE"}, {"avx2", "AVX2"}, {"avx512f", "AVX512"}, {"amx_bf16", "AMX"}} {
		if slices.Contains(flags, known[0]) {
			m.Optimizations = known[1]
		}
	}
	for _, node := range set(cmp.Or(readLine(root, "sys/devices/system/node/online"), "0")).List() {
		threads := online // on a kernel without NUMA
		if list, err := fs.ReadFile(root, fmt.Sprintf("sys/devices/system/node/node%d/cpulist", node)); err == nil {
			threads = set(strings.TrimSpace(string(list)))
		}
		if !threads.IsEmpty() {
			m.Nodes = append(m.Nodes, threads.String())
		}
		cores := threads.Intersection(m.allowed)
		for _, thread := range cores.List() {
			if cores.Contains(thread) {
				siblings := set(readLine(root, fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", thread)))
				cores = cores.Difference(siblings).Union(cpuset.New(thread))
			}
		}
		if !cores.IsEmpty() {
			m.cores = append(m.cores, cores)
		}
	}
	return m
}

var cpuList = regexp.MustCompile(`^\d{1,4}(-\d{1,4})?(,\d{1,4}(-\d{1,4})?)*$`)

// bind returns the threads of each rank. A tp of 0 stands for as many ranks as there are ranges.
func (m machine) bind(ranges string, tp int) (ranks []cpuset.CPUSet, err error) {
	if ranges == "auto" {
		if tp > len(m.cores) || len(m.cores) == 0 {
			return nil, fmt.Errorf("auto gives each rank a NUMA node, but --tp is %d and there are %d; list the ranges instead", tp, len(m.cores))
		}
		return m.cores[:cmp.Or(tp, len(m.cores))], nil
	}
	var used cpuset.CPUSet
	for list := range strings.SplitSeq(strings.ReplaceAll(ranges, " ", ""), "|") {
		if len(list) > 4096 || !cpuList.MatchString(list) {
			return nil, errors.New(`expected "auto", or ranges such as "0-23|24-47"`)
		}
		cpus, err := cpuset.Parse(list)
		switch {
		case err != nil:
			return nil, err
		case !cpus.IsSubsetOf(m.allowed):
			return nil, fmt.Errorf("%s is not among this process's threads, %s", cpus.Difference(m.allowed), m.allowed)
		case !cpus.Intersection(used).IsEmpty():
			return nil, fmt.Errorf("%s is in two ranges", cpus.Intersection(used))
		}
		ranks, used = append(ranks, cpus), used.Union(cpus)
	}
	if tp > 0 && len(ranks)%tp != 0 {
		return nil, fmt.Errorf("--tp %d needs a range for each rank, but there are %d", tp, len(ranks))
	}
	return ranks, nil
}
