package deploy

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/tests/harness"
)

// A project is a Compose file as docker-compose understands it.
type project struct {
	Services map[string]struct {
		Command     []string
		CPUSet      string
		Environment map[string]string
		Volumes     []struct{ Source string }
		Ports       []struct {
			HostIP string `json:"host_ip"`
		}
	}
}

func decode(t *testing.T, text string, into any) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), into); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
}

// composeConfig fails on a warning too, and on a port that other machines could reach.
func composeConfig(t *testing.T, dir string) (p project) {
	decode(t, harness.Run(t, "docker-compose", "--project-directory", dir, "--profile", "*", "config", "--format", "json"), &p)
	for name, service := range p.Services {
		for _, port := range service.Ports {
			if port.HostIP != "127.0.0.1" {
				t.Errorf("%s is published on %q", name, port.HostIP)
			}
		}
	}
	return p
}

// mounted returns a container's arguments as they must be for its /models to be dir.
func mounted(args []string, dir string) []string {
	args = slices.Clone(args)
	for i := range args {
		args[i] = strings.NewReplacer("=/models", "="+dir, "=/mnt/models", "="+dir).Replace(args[i])
	}
	return args
}

func TestComposeReadsAVLLMStack(t *testing.T) {
	heavy(t, "test-deploy")
	t.Setenv("HF_TOKEN", "hunter2")
	cache := filepath.Join(t.TempDir(), `$HOME: "a" #hub`)
	harness.Run(t, "mkdir", cache)
	dir := generate(t, "--core_ranges", "0-39,40-79,80-119,120-159,160-199,200-224", "--model", "meta-llama/Llama-3.1-8B-Instruct",
		"--docker_image", "vllm-cpu-env", "--ha_port", "8000", "--ha_proxy_core", "225", "--kv_cache", "80", "--hf_cache", cache)
	p := composeConfig(t, dir)
	// docker-compose prints its result as a Compose file, in which $$ is one dollar sign.
	if last := p.Services["vllm-6"]; len(p.Services) != 7 || last.CPUSet != "200-224" || last.Environment["HF_TOKEN"] != "hunter2" ||
		last.Volumes[0].Source != strings.ReplaceAll(cache, "$", "$$") {
		t.Errorf("got %+v", p)
	}
}

// TestTheComposeStackAsProcesses runs each service's own command, with only folders and addresses changed.
func TestTheComposeStackAsProcesses(t *testing.T) {
	heavy(t, "test-deploy")
	services, neso := composeConfig(t, harness.Path(t)).Services, harness.Program(t, "neso")
	volume, front := t.TempDir(), t.TempDir()
	start := func(service, models string) *launch.Server {
		server := must(launch.Start(t.Context(), append([]string{neso}, mounted(services[service].Command, models)...)...))
		t.Cleanup(func() {
			if err := server.Stop(); err != nil {
				t.Error(err)
			}
		})
		return server
	}
	fill := strings.NewReplacer("$$", "$", "/models", volume, "neso add", neso+" add").Replace(services["models"].Command[0])
	harness.Run(t, "env", "MODEL=shapes", "sh", "-ec", fill)
	cpu, gpu := start("cpu", volume), start("gpu", volume)
	if err := os.CopyFS(front, os.DirFS(services["gateway"].Volumes[0].Source)); err != nil {
		t.Fatal(err)
	}
	for _, path := range must(filepath.Glob(filepath.Join(front, "*", "config.pbtxt"))) {
		write(t, path, strings.ReplaceAll(read(path), "workers:8001", cpu.GRPC+","+gpu.GRPC))
	}
	gateway := start("gateway", front)

	scratch := t.TempDir()
	clip, boxes, settings := filepath.Join(scratch, "clip.mp4"), filepath.Join(scratch, "boxes.jsonl"), filepath.Join(scratch, "prometheus.yml")
	gatewayJob, _, _ := strings.Cut(read(harness.Path(t, "deploy", "prometheus.yml")), "  - job_name: workers") // which needs Docker's DNS
	write(t, settings, strings.Replace(gatewayJob, "gateway:8002", gateway.Metrics, 1))
	prometheus := fmt.Sprint("127.0.0.1:", must(launch.FreePorts(1))[0])
	background(t, "prometheus", "--config.file", settings, "--web.listen-address", prometheus)
	harness.Run(t, "go", "run", harness.Path(t, "yolo", "shapes", "clip"), clip)
	harness.Run(t, harness.Program(t, "yoloclient"), "-u", gateway.GRPC, "--json", boxes, "parallel", clip, "")
	if !strings.Contains(read(boxes), `"label"`) {
		t.Errorf("no box came through the gateway: %.200s", read(boxes))
	}
	checkDashboard(t, prometheus)
}

// checkDashboard waits until each of the dashboard's queries finds a series, unless it needs a GPU.
func checkDashboard(t *testing.T, prometheus string) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	decode(t, read(harness.Path(t, "deploy", "grafana", "dashboards", "neso.json")), &dashboard)
	variables := strings.NewReplacer("$job", ".*", "$model", ".*", "$__rate_interval", "5m")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			eventually(t, "Prometheus answered "+target.Expr, func() bool {
				reply, _ := get("http://" + prometheus + "/api/v1/query?query=" + url.QueryEscape(variables.Replace(target.Expr)))
				return strings.Contains(reply, `"value"`) || (strings.HasPrefix(target.Expr, "nv_gpu_") && strings.Contains(reply, `"success"`))
			})
		}
	}
}
