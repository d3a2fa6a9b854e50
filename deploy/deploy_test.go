package deploy

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/fstest"

	"go.yaml.in/yaml/v3"
	"k8s.io/utils/cpuset"
)

func TestParseRanges(t *testing.T) {
	for text, want := range map[string]string{
		"0-39,40-79":                 "[0-39 40-79]",
		"0-39, 40-79,":               "[0-39 40-79]",
		"7":                          "[7]",
		"0-23,144-167|24-47,168-191": "[0-23,144-167 24-47,168-191]",
		"0-3, 8-11|":                 "[0-3,8-11]",
		"0-3,,4-7":                   "expected a list of cores",
		"0-99999999999":              "expected a list of cores",
		"a-b":                        "expected a list of cores",
		"7-3":                        "expected a list of cores",
	} {
		sets, err := ParseRanges(text)
		if got := fmt.Sprint(sets, err); !strings.Contains(got, want) {
			t.Errorf("%q gave %s, want %s", text, got, want)
		}
	}
}

func TestNodeCoresFollowTheLayout(t *testing.T) {
	sysfs := fstest.MapFS{}
	put := func(name, text string) { sysfs["devices/system/"+name] = &fstest.MapFile{Data: []byte(text + "\n")} }
	put("node/online", "0-1,10")
	put("node/node0/cpulist", "0-1,4-5")
	put("node/node1/cpulist", "")
	put("node/node10/cpulist", "2-3,6-7")
	for cpu := range 8 {
		put(fmt.Sprintf("cpu/cpu%d/topology/thread_siblings_list", cpu), fmt.Sprintf("%d,%d", cpu%4, cpu%4+4))
	}
	for _, c := range []struct {
		reserved cpuset.CPUSet
		physical bool
		want     string
	}{
		{cpuset.New(), false, "[0-1,4-5 2-3,6-7] <nil>"},
		{cpuset.New(), true, "[0-1 2-3] <nil>"},
		{cpuset.New(3, 7), true, "[0-1 2] <nil>"},
		{cpuset.New(0, 1, 2, 3, 4, 5, 6, 7), false, "[] no core is left for a replica"},
	} {
		if got := fmt.Sprint(NodeCores(sysfs, c.reserved, c.physical)); got != c.want {
			t.Errorf("without %v, physical %v: got %s, want %s", c.reserved, c.physical, got, c.want)
		}
	}
}

func vllmStack(t *testing.T, replicas int, args ...string) *Stack {
	server, err := VLLM{Image: "vllm-cpu-env", Model: "org/model", KVCacheGiB: 80, HubCache: t.TempDir(), Args: args}.Server()
	if err != nil {
		t.Fatal(err)
	}
	s := &Stack{Server: server, ProxyCores: cpuset.New(99), Address: netip.MustParseAddr("127.0.0.1"), HTTPPort: 9000}
	for i := range replicas {
		s.Replicas = append(s.Replicas, cpuset.New(2*i, 2*i+1))
	}
	return s
}

func TestEachRangeGetsAReplicaAndNoSecret(t *testing.T) {
	t.Setenv("HF_TOKEN", "hunter2")
	t.Setenv("https_proxy", "http://me:hunter2@proxy.example")
	s := vllmStack(t, 6)
	text, err := s.compose()
	var file struct{ Services map[string]service }
	if err != nil || yaml.Unmarshal([]byte(text), &file) != nil || len(file.Services) != 7 || strings.Contains(text, "hunter2") {
		t.Fatalf("%v\n%s", err, text)
	}
	last := file.Services["vllm-6"]
	token, passed := last.Environment["HF_TOKEN"]
	if last.CPUSet != "10-11" || last.Environment["VLLM_CPU_OMP_THREADS_BIND"] != "10-11" || last.Environment["VLLM_CPU_KVCACHE_SPACE"] != "80" || token != nil || !passed {
		t.Errorf("the last replica is %+v", last)
	}
	if proxy := file.Services["haproxy"]; proxy.CPUSet != "99" || fmt.Sprint(proxy.Ports) != "[127.0.0.1:9000:8000]" {
		t.Errorf("the proxy is %+v", proxy)
	}
	if cfg, err := s.haproxy(); err != nil || strings.Count(cfg, "    server vllm-") != 6 {
		t.Errorf("%v\n%s", err, cfg)
	}
}

func TestABadStackWritesNothing(t *testing.T) {
	overlapping := vllmStack(t, 2)
	overlapping.ProxyCores = cpuset.New(3)
	for want, s := range map[string]*Stack{
		"cores 3 are given out twice":  overlapping,
		"--api-key would put a secret": vllmStack(t, 1, "--api-key=hunter2"),
		"export HF_TOKEN":              vllmStack(t, 1, "--hf_token", "hunter2"),
	} {
		dir := t.TempDir()
		err := s.Write(dir, true)
		if files, _ := os.ReadDir(dir); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") || len(files) > 0 {
			t.Errorf("got %v and files %v, want %q", err, files, want)
		}
	}
}

func TestOtherFilesAreReplacedOnlyByForce(t *testing.T) {
	dir, s := t.TempDir(), vllmStack(t, 1)
	path := filepath.Join(dir, HAProxyFile)
	if err := os.WriteFile(path, []byte("mine"), 0o666); err != nil {
		t.Fatal(err)
	}
	err := s.Write(dir, false)
	files, _ := os.ReadDir(dir)
	if text, _ := os.ReadFile(path); err == nil || string(text) != "mine" || len(files) != 1 {
		t.Fatalf("got %v, with %q left among %v", err, text, files)
	}
	for _, force := range []bool{true, false} { // the second run finds its own files
		if err := s.Write(dir, force); err != nil {
			t.Error(err)
		}
	}
}

func FuzzRanges(f *testing.F) {
	f.Add("0-23,144-167|24-47, 168|")
	f.Fuzz(func(t *testing.T, text string) {
		sets, _ := ParseRanges(text)
		for _, set := range sets {
			if again, err := ParseCores(set.String()); err != nil || !again.Equals(set) {
				t.Errorf("%v reads back as %v, %v", set, again, err)
			}
		}
	})
}
