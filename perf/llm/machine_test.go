package llm

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"
)

// twoNodes has two nodes of four cores with two threads each, and a node of memory alone.
func twoNodes(allowed string) machine {
	files := map[string]string{
		"proc/cpuinfo":                          "processor\t: 0\nmodel name\t: Test Xeon\nflags\t\t: avx2 avx512f amx_bf16\n",
		"proc/meminfo":                          "MemTotal:       67108864 kB\n",
		"proc/self/status":                      "Cpus_allowed_list:\t" + allowed + "\n",
		"sys/devices/system/cpu/online":         "0-15\n",
		"sys/devices/system/node/online":        "0-2\n",
		"sys/devices/system/node/node0/cpulist": "0-3,8-11\n",
		"sys/devices/system/node/node1/cpulist": "4-7,12-15\n",
		"sys/devices/system/node/node2/cpulist": "\n",
	}
	for thread := range 16 {
		files[fmt.Sprintf("sys/devices/system/cpu/cpu%d/topology/thread_siblings_list", thread)] = fmt.Sprintf("%d,%d\n", thread%8, thread%8+8)
	}
	root := fstest.MapFS{}
	for path, text := range files {
		root[path] = &fstest.MapFile{Data: []byte(text)}
	}
	return readMachine(root)
}

func TestMachineIsRecorded(t *testing.T) {
	if m := twoNodes("0-15"); m.Processor != "Test Xeon" || m.Optimizations != "AMX" || m.MemoryGB != 64 || !slices.Equal(m.Nodes, []string{"0-3,8-11", "4-7,12-15"}) {
		t.Errorf("got %+v", m)
	}
}

func TestBinding(t *testing.T) {
	for _, c := range []struct {
		allowed, bind string
		tp, cache     int
		want          string
	}{
		{"0-15", "auto", 0, 8, "--tensor-parallel-size 2 VLLM_CPU_OMP_THREADS_BIND=0-3|4-7"},
		{"0-15", "auto", 1, 8, "--tensor-parallel-size 1 VLLM_CPU_OMP_THREADS_BIND=0-3"},
		{"1,8-9", "auto", 0, 8, "--tensor-parallel-size 1 VLLM_CPU_OMP_THREADS_BIND=1,8"},
		{"0-15", "0-1 | 2,3|4", 3, 8, "--tensor-parallel-size 3 VLLM_CPU_OMP_THREADS_BIND=0-1|2-3|4"},
		{"0-15", "auto", 3, 8, "--tp is 3 and there are 2"},
		{"0-15", "0-3", 2, 8, "needs a range for each rank"},
		{"0-15", "0-3|3-5", 0, 8, "3 is in two ranges"},
		{"0-15", "0-23", 0, 8, "16-23 is not among"},
		{"0-15", "0-99999999999", 0, 8, "expected"},
		{"0-15", "0-3|", 0, 8, "expected"},
		{"0-15", "auto", 0, 40, "takes 80 GB, but this machine has 64"},
	} {
		o := Options{Settings: Settings{Model: "a b; c", CPUsBind: c.bind, TP: c.tp, KVCache: c.cache}}
		command, environment, err := o.command(twoNodes(c.allowed))
		got := fmt.Sprint(err)
		if err == nil {
			got = strings.Join(command, " ") + " " + environment[len(environment)-1]
			if !slices.Contains(command, o.Model) || !slices.Contains(environment, "VLLM_CPU_KVCACHE_SPACE=8") {
				t.Errorf("%+v: the model or the cache's size is missing from %q", c, command)
			}
		}
		if !strings.Contains(got, c.want) || err == nil && !strings.HasSuffix(got, c.want) {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}

func FuzzBind(f *testing.F) {
	f.Add("0-3|4,6-7", uint8(2))
	m := twoNodes("0-15")
	f.Fuzz(func(t *testing.T, ranges string, tp uint8) {
		ranks, err := m.bind(ranges, int(tp))
		for _, rank := range ranks {
			if rank.IsEmpty() || !rank.IsSubsetOf(m.allowed) {
				t.Errorf("accepted %v", ranks)
			}
		}
		if err == nil && len(ranks) < max(int(tp), 1) {
			t.Errorf("%d ranks for --tp %d", len(ranks), tp)
		}
	})
}
