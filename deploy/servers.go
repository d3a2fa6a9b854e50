package deploy

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"strconv"

	"k8s.io/utils/cpuset"
)

// A Server is a program to replicate. It serves HTTP on port 8000 and, if it has it, gRPC on 8001.
type Server struct {
	name      string
	readyPath string
	grpc      bool
	args      []string
	// secrets are variables that pass from the environment of `docker compose` to the containers.
	secrets []string
	// service returns what is particular to a replica on the given cores.
	service func(cpuset.CPUSet) service
}

// Neso returns `neso serve` over a folder of models, with further flags. The empty image is neso:cpu.
func Neso(image, repository string, args []string) (Server, error) {
	models, err := bind(repository, "/models", true)
	if err != nil {
		return Server{}, fmt.Errorf("--model-repository: %w", err)
	}
	return Server{
		name: "neso", readyPath: "/v2/health/ready", grpc: true, secrets: []string{"NESO_API_KEY"},
		// HAProxy needs two seconds to see that a replica is stopping.
		args: append([]string{"serve", "--model-repository=/models", "--exit-delay-secs=5"}, args...),
		service: func(cpuset.CPUSet) service {
			return service{
				Image: cmp.Or(image, "neso:cpu"), Volumes: []volume{models}, Environment: map[string]any{},
				CapDrop: []string{"ALL"}, SecurityOpt: []string{"no-new-privileges:true"},
			}
		},
	}, nil
}

// VLLM describes an image of vLLM's CPU build whose entry point is its OpenAI-compatible server.
type VLLM struct {
	Image, Model string
	KVCacheGiB   uint   // for each replica
	HubCache     string // the host's cache of Hugging Face models, which the replicas share
	Args         []string
}

// Server returns vLLM as a server to replicate.
func (v VLLM) Server() (Server, error) {
	const hubCache = "/root/.cache/huggingface/hub"
	cache, err := bind(v.HubCache, hubCache, false)
	if err != nil {
		return Server{}, fmt.Errorf("--hf_cache: %w", err)
	}
	return Server{
		name: "vllm", readyPath: "/health",
		args:    append([]string{"--model", v.Model, "--tensor-parallel-size=1"}, v.Args...),
		secrets: []string{"HF_TOKEN", "VLLM_API_KEY"},
		service: func(cores cpuset.CPUSet) service {
			environment := map[string]any{
				"HF_HUB_CACHE":                    hubCache,
				"VLLM_CPU_OMP_THREADS_BIND":       cores.String(),
				"VLLM_CPU_KVCACHE_SPACE":          strconv.FormatUint(uint64(v.KVCacheGiB), 10),
				"VLLM_ENGINE_ITERATION_TIMEOUT_S": "600",
			}
			for _, proxy := range []string{"http_proxy", "https_proxy", "no_proxy", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"} {
				environment[proxy] = nil // its address may hold a password
			}
			return service{
				Image: v.Image, Volumes: []volume{cache}, Environment: environment, ShmSize: "4g",
				CapAdd: []string{"SYS_NICE"}, // to bind its memory to its NUMA node
			}
		},
	}, nil
}

// bind mounts a folder of the host, which must exist.
func bind(dir, target string, readOnly bool) (volume, error) {
	if _, err := os.ReadDir(dir); err != nil {
		return volume{}, err
	}
	source, err := filepath.Abs(dir)
	return volume{Type: "bind", Source: source, Target: target, ReadOnly: readOnly}, err
}
