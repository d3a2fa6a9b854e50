package device

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"google.golang.org/protobuf/encoding/prototext"

	"github.com/neso/neso/protocol/pb"
)

func mustParse(list string) []int {
	cpus, err := ParseCPUs(list)
	if err != nil {
		panic(err)
	}
	return cpus
}

func machine(mask, cpuset string, files map[string]string, gpus ...GPU) *Machine {
	root := fstest.MapFS{}
	for name, text := range files {
		root[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return &Machine{Root: root, Mask: mustParse(mask), Cpuset: mustParse(cpuset), GPUs: func() ([]GPU, error) {
		if len(gpus) == 0 {
			return nil, errors.New("none is available")
		}
		return gpus, nil
	}}
}

// twoSockets has eight cores a socket with SMT, a GPU on each socket, and an NPU on the second.
func twoSockets(mask, cpuset string) *Machine {
	return machine(mask, cpuset, map[string]string{
		"sys/devices/system/node/online":                 "0-1",
		"sys/devices/system/node/node0/cpulist":          "0-7,16-23",
		"sys/devices/system/node/node1/cpulist":          "8-15,24-31",
		"sys/bus/pci/devices/0000:17:00.0/local_cpulist": "0-7,16-23",
		"sys/bus/pci/devices/0000:ca:00.0/local_cpulist": "8-15,24-31",
		"sys/class/accel/accel0/device/local_cpulist":    "8-15,24-31",
	}, GPU{"0000:17:00.0"}, GPU{"0000:ca:00.0"})
}

// sixNodes has four cores a node, and a seventh node that is only memory.
func sixNodes(cpuset string) *Machine {
	files := map[string]string{"sys/devices/system/node/online": "0-6", "sys/devices/system/node/node6/cpulist": ""}
	for node := range 6 {
		files[fmt.Sprintf("sys/devices/system/node/node%d/cpulist", node)] = fmt.Sprintf("%d-%d", 4*node, 4*node+3)
	}
	return machine(cpuset, cpuset, files)
}

func parseConfig(t *testing.T, text string) *pb.ModelConfig {
	t.Helper()
	c := &pb.ModelConfig{}
	if err := prototext.Unmarshal([]byte(`name: "m" `+text), c); err != nil {
		t.Fatal(err)
	}
	return c
}

func summary(placements ...Placement) string {
	var parts []string
	for _, p := range placements {
		parts = append(parts, fmt.Sprintf("%s[%s]%d/%d", p.Device, FormatCPUs(p.CPUs), p.Threads, p.Cores))
	}
	return strings.Join(parts, " ")
}

func TestPlacement(t *testing.T) {
	const cpu, auto = "instance_group {kind: KIND_CPU}", `parameters {key: "INSTANCE_COUNT" value {string_value: "auto"}}`
	whole, masked := twoSockets("0-31", "0-31"), twoSockets("0-3", "0-31")
	quota := func(files map[string]string) Options { return Options{Machine: machine("0-31", "0-31", files)} }
	for name, c := range map[string]struct {
		Options
		config, want string
	}{
		"auto takes every GPU, near each": {Options{Machine: whole}, "", "gpu0[0-7,16-23]16/16 gpu1[8-15,24-31]16/16"},
		"count is for each GPU":           {Options{Machine: whole}, "instance_group {count: 2 gpus: 1}", "gpu1[8-15,24-31]8/16 gpu1[8-15,24-31]8/16"},
		"auto without GPUs":               {Options{Machine: sixNodes("0-23")}, "", "cpu[]12/24 cpu[]12/24"},
		"within the cpuset":               {Options{Machine: twoSockets("4-11", "4-11")}, "", "gpu0[4-7]4/4 gpu1[8-11]4/4"},
		"a cpuset far from the GPU":       {Options{Machine: twoSockets("0-3", "0-3")}, "instance_group {gpus: 1}", "gpu1[]4/4"},
		"a user's mask is respected":      {Options{Machine: masked}, "", "gpu0[]2/4 gpu1[]2/4"},
		"1 overrides a user's mask":       {Options{Machine: masked, Affinity: PinAlways}, "instance_group {gpus: 1}", "gpu1[8-15,24-31]16/16"},
		"0 never pins":                    {Options{Machine: whole, Affinity: PinNever, GroupByNUMA: true}, cpu + " instance_group {gpus: 0}", "cpu[]10/32 cpu[]10/32 gpu0[]10/32"},
		"a node each":                     {Options{Machine: sixNodes("0-23"), GroupByNUMA: true}, "", "cpu[0-3]4/4 cpu[4-7]4/4 cpu[8-11]4/4 cpu[12-15]4/4 cpu[16-19]4/4 cpu[20-23]4/4"},
		"only the cpuset's nodes":         {Options{Machine: sixNodes("6-9"), GroupByNUMA: true}, auto, "cpu[6-7]1/2 cpu[8-9]1/2 cpu[6-7]1/2 cpu[8-9]1/2"},
		"nodes within a user's mask":      {Options{Machine: masked, GroupByNUMA: true}, cpu, "cpu[0-3]4/4"},
		"core ranges":                     {Options{Machine: whole, CoreRanges: [][]int{{0, 1}, {2}}}, cpu, "cpu[0-1]2/2 cpu[2]1/1"},
		"host policies": {
			Options{Machine: whole, Policies: map[string]Policy{"gpu_0": {Node: 1}, "mine": {CPUs: []int{5}}}},
			`instance_group {gpus: 0} instance_group {kind: KIND_MODEL host_policy: "mine"}`, "gpu0[8-15,24-31]16/16 model[5]1/1",
		},
		"a parent's quota, version 2": {
			quota(map[string]string{"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/b/cpu.max": "max 100000", "sys/fs/cgroup/a/cpu.max": "250000 100000"}), auto, "cpu[]1/3 cpu[]1/3 cpu[]1/3",
		},
		"a container's quota, version 1": {
			quota(map[string]string{"proc/self/cgroup": "3:cpuset:/x\n2:cpu,cpuacct:/docker/x", "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "50000", "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000"}), auto, "cpu[]1/1",
		},
	} {
		placements, err := c.PlaceWithGPUs(parseConfig(t, c.config), 2)
		if got := summary(placements...); err != nil || got != c.want {
			t.Errorf("%s: got %s, %v; want %s", name, got, err, c.want)
		}
	}
}

func TestBackendsWithoutGPUsStayOnTheCPU(t *testing.T) {
	o := Options{Machine: twoSockets("0-31", "0-31")}
	placements, err := o.Place(parseConfig(t, ""), 1)
	if got := summary(placements...); err != nil || got != "cpu[]32/32" {
		t.Fatalf("got %s, %v", got, err)
	}
	if got := summary(o.OnNPU(placements[0], Intel, 0), o.OnNPU(placements[0], Rebellions, 3)); got != "npu0[8-15,24-31]16/16 npu3[]32/32" {
		t.Errorf("on NPUs: %s", got)
	}
	if _, err := o.Place(parseConfig(t, "instance_group {kind: KIND_GPU}"), 1); !errors.Is(err, ErrCPUOnly) {
		t.Errorf("KIND_GPU: %v", err)
	}
}

func TestAnAbsentDeviceFailsTheLoad(t *testing.T) {
	none, two := sixNodes("0-23"), twoSockets("0-31", "0-31")
	for _, c := range []struct {
		*Machine
		group, want string
	}{
		{none, "kind: KIND_GPU", "'m_0' asks for a GPU, but none is available"},
		{none, "gpus: 0", "asks for a GPU"},
		{two, "gpus: 2", "asks for GPU 2, but the visible GPUs are numbered 0 to 1"},
		{two, "gpus: -1", "asks for GPU -1"},
		{two, "kind: KIND_CPU gpus: 0", "lists gpus"},
		{two, "count: 3000", "above 4096 instances"},
	} {
		if _, err := (Options{Machine: c.Machine}).PlaceWithGPUs(parseConfig(t, "instance_group {"+c.group+"}"), 1); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s: got %v, want %q", c.group, err, c.want)
		}
	}
}

func TestSmallModelsSpreadOverTheNodes(t *testing.T) {
	used := map[int]bool{}
	for i := range 50 {
		placements, _ := Options{Machine: sixNodes("0-23"), GroupByNUMA: true}.Place(parseConfig(t, fmt.Sprintf(`instance_group {name: "g%d" count: 1}`, i)), 1)
		used[placements[0].CPUs[0]] = true
	}
	if len(used) != 6 {
		t.Errorf("they start on cores %v", used)
	}
}

func TestOptionsThatCannotBeHonouredAreRefused(t *testing.T) {
	for want, o := range map[string]Options{
		"must be 1, 0 or unset": {Affinity: "yes"},
		"not both":              {GroupByNUMA: true, CoreRanges: [][]int{{0}}},
		"cores 3-4 are not all": {CoreRanges: [][]int{{3, 4}}},
		"policy 'cpu' has none": {Policies: map[string]Policy{"cpu": {Node: 1}}},
	} {
		o.Machine = twoSockets("0-3", "0-31")
		if err := o.Check(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestCPULists(t *testing.T) {
	if got := mustParse("8, 0-2,1"); !slices.Equal(got, []int{0, 1, 2, 8}) || FormatCPUs(got) != "0-2,8" {
		t.Errorf("got %v", got)
	}
	for _, list := range []string{"", "3-1", "-1", "0--1", "a", "0-99999999999", "1,"} {
		if _, err := ParseCPUs(list); err == nil {
			t.Errorf("%q was accepted", list)
		}
	}
}
