package llm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"golang.org/x/net/http/httpguts"
	"k8s.io/utils/cpuset"
)

// DefaultServerCommand starts vLLM.
const DefaultServerCommand = "python3 -m vllm.entrypoints.openai.api_server --model {model} --host {host} --port {port} --tensor-parallel-size {tp}"

// Settings are what rows must have in common to belong in one results.csv.
type Settings struct {
	Model      string `json:"model"`
	ServedName string `json:"served-model-name"` // in requests; empty for Model
	// Backend is vllm or openai (the same), openai-chat, or generate_stream.
	Backend     string  `json:"backend"`
	Host        string  `json:"host"`
	BaseURL     string  `json:"base-url"` // replaces Host and Port
	Endpoint    string  `json:"endpoint"` // replaces the backend's path
	ExtraBody   string  `json:"extra-body"`
	NumPrompts  int     `json:"num-prompts"`
	NumWarmups  int     `json:"num-warmups"`
	RequestRate float64 `json:"request-rate"` // Poisson arrivals a second; 0 for no limit

	// Any of the next three has the sweep start the server.
	CPUsBind       string `json:"cpus_bind"`
	ServerCommand  string `json:"server-command"`
	DeploymentRoot string `json:"deployment-files-root"`
	ServerArgs     string `json:"vllm-server-args"`
	TP             int    `json:"tp"`       // 0 for one rank a range
	KVCache        int    `json:"kv_cache"` // GB a rank

	// Deployments and CoresPerDeployment only label the rows of a load-balanced server.
	Deployments        int `json:"num-deployments"`
	CoresPerDeployment int `json:"cores-per-deployment"`
}

// Options describe a sweep.
type Options struct {
	Settings
	Concurrencies, InputLengths, OutputLengths []int
	Port                                       int
	LogDir                                     string
	HFToken, APIKey                            string
	Headers                                    []string // NAME=VALUE
	Timeout, StartTimeout                      time.Duration
	Out                                        io.Writer // gets what client.out does
}

// points returns each combination once, with the output length changing fastest.
func (o *Options) points() (points []point, err error) {
	for _, list := range []struct {
		flag   string
		values []int
		most   int
	}{
		{"concurrencies", o.Concurrencies, 100_000}, {"input-lengths", o.InputLengths, 10_000_000}, {"output-lengths", o.OutputLengths, 1_000_000},
		{"num-prompts", []int{o.NumPrompts}, 10_000_000}, {"port", []int{o.Port}, 65535},
	} {
		if len(list.values) == 0 || len(list.values) > 100 || slices.Min(list.values) < 1 || slices.Max(list.values) > list.most {
			return nil, fmt.Errorf("--%s takes values from 1 to %d, and a list up to 100 of them; got %v", list.flag, list.most, list.values)
		}
	}
	if most := slices.Max(o.Concurrencies); most > o.NumPrompts {
		return nil, fmt.Errorf("--num-prompts %d can never reach a concurrency of %d", o.NumPrompts, most)
	}
	if min(o.TP, o.KVCache, o.NumWarmups, o.Deployments, o.CoresPerDeployment) < 0 || !(o.RequestRate >= 0) || o.Timeout <= 0 {
		return nil, errors.New("counts, sizes and rates cannot be negative, and --timeout must be above 0")
	}
	seen := map[point]bool{}
	for _, concurrency := range o.Concurrencies {
		for _, input := range o.InputLengths {
			for _, output := range o.OutputLengths {
				if p := (point{concurrency, input, output}); !seen[p] {
					points, seen[p] = append(points, p), true
				}
			}
		}
	}
	return points, nil
}

// secrets returns a redactor for everything secret that the options and the environment hold.
func (o *Options) secrets() *redactor {
	secrets := []string{o.HFToken, o.APIKey}
	args, _ := shellquote.Split(o.ServerCommand + " " + o.ServerArgs) // command reports bad quoting
	var body map[string]any
	_ = json.Unmarshal([]byte(o.ExtraBody), &body) // client reports bad JSON
	for name, value := range body {
		args = append(args, fmt.Sprint(name, "=", value))
	}
	return newRedactor(secrets, slices.Concat(o.Headers, args), os.Environ())
}

// address returns where requests go.
func (o *Options) address() (*url.URL, error) {
	host := strings.Trim(o.Host, "[]")
	if net.ParseIP(host).IsUnspecified() { // good for listening only
		host = "localhost"
	}
	u, err := url.Parse(cmp.Or(strings.TrimSuffix(strings.TrimRight(o.BaseURL, "/"), "/v1"), "http://"+net.JoinHostPort(host, strconv.Itoa(o.Port))))
	if err != nil || (u.Scheme != "http" && u.Scheme != "https") || u.Hostname() == "" || u.RawQuery != "" {
		return nil, errors.New("--host takes a name or an address, and --base-url a URL such as https://example.com:8443")
	}
	return u, nil
}

func (o *Options) client(base *url.URL, secrets *redactor) (*client, error) {
	c := &client{base: base.String(), header: http.Header{"Content-Type": {"application/json"}}, silence: o.Timeout, secrets: secrets}
	switch model := cmp.Or(o.ServedName, o.Model); o.Backend {
	case "vllm", "openai", "openai-chat":
		c.api = openAI{model, o.Endpoint, o.Backend == "openai-chat" || strings.HasSuffix(o.Endpoint, "/chat/completions")}
	case "generate_stream":
		c.api = &generateStream{model: model, path: o.Endpoint}
	default:
		return nil, fmt.Errorf("--backend must be vllm, openai, openai-chat or generate_stream, got %q", o.Backend)
	}
	if o.Endpoint != "" && o.Endpoint[0] != '/' {
		return nil, errors.New("--endpoint must be a path, such as /v1/completions")
	}
	if err := json.Unmarshal([]byte(cmp.Or(o.ExtraBody, "{}")), &c.extra); err != nil {
		return nil, fmt.Errorf("--extra-body must be a JSON object: %w", err)
	}
	if key := strings.TrimSpace(o.APIKey); key != "" {
		c.header.Set("Authorization", "Bearer "+key)
	}
	for _, header := range o.Headers {
		name, value, ok := strings.Cut(header, "=")
		if !ok || !httpguts.ValidHeaderFieldName(name) {
			return nil, errors.New("--header must be NAME=VALUE")
		}
		c.header.Set(name, value)
	}
	c.http = &http.Client{
		// Compression would let a proxy hold tokens back, and a redirect could carry a key elsewhere.
		Transport:     &http.Transport{Proxy: http.ProxyFromEnvironment, DisableCompression: true, MaxIdleConnsPerHost: slices.Max(o.Concurrencies), IdleConnTimeout: 2 * time.Second},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	return c, nil
}

// command returns how to start the server, or nothing if it is to be found running.
// It settles CPUsBind and TP.
func (o *Options) command(m machine) (command, environment []string, err error) {
	if o.CPUsBind == "" && o.ServerCommand == "" && o.DeploymentRoot == "" {
		if o.ServerArgs != "" {
			return nil, nil, errors.New("--vllm-server-args is for a server that the sweep starts; add --cpus_bind auto")
		}
		return nil, nil, nil
	}
	environment = append([]string{"VLLM_NO_USAGE_STATS=1", "VLLM_ALLOW_LONG_MAX_MODEL_LEN=1", "VLLM_ENGINE_ITERATION_TIMEOUT_S=600"}, os.Environ()...)
	environment = append(environment, "VLLM_CPU_KVCACHE_SPACE="+strconv.Itoa(o.KVCache))
	for name, value := range map[string]string{"HF_TOKEN": o.HFToken, "VLLM_API_KEY": o.APIKey} {
		if value != "" { // not as arguments, which every user can read
			environment = append(environment, name+"="+value)
		}
	}
	cpus := m.allowed
	if o.CPUsBind != "" {
		ranks, err := m.bind(o.CPUsBind, o.TP)
		if err != nil {
			return nil, nil, fmt.Errorf("--cpus_bind: %w", err)
		}
		lists := make([]string, len(ranks))
		for i, rank := range ranks {
			lists[i] = rank.String()
		}
		o.CPUsBind, o.TP, cpus = strings.Join(lists, "|"), cmp.Or(o.TP, len(ranks)), cpuset.New().Union(ranks...)
		environment = append(environment, "VLLM_CPU_OMP_THREADS_BIND="+o.CPUsBind)
		if need := o.KVCache * len(ranks); o.ServerCommand == "" && float64(need) > m.MemoryGB {
			return nil, nil, fmt.Errorf("--kv_cache %d on %d ranks takes %d GB, but this machine has %g", o.KVCache, len(ranks), need, m.MemoryGB)
		}
	}
	line := cmp.Or(strings.TrimSpace(o.ServerCommand), DefaultServerCommand)
	if o.DeploymentRoot != "" && o.ServerCommand == "" {
		line = shellquote.Join("docker", "compose", "--project-directory", o.DeploymentRoot, "up")
	}
	if command, err = shellquote.Split(line + " " + o.ServerArgs); err != nil {
		return nil, nil, fmt.Errorf("--server-command or --vllm-server-args: %w", err)
	}
	fill := strings.NewReplacer("{model}", o.Model, "{host}", o.Host, "{port}", strconv.Itoa(o.Port), "{tp}", strconv.Itoa(max(o.TP, 1)), "{cpus}", cpus.String())
	for i := range command {
		command[i] = fill.Replace(command[i])
	}
	return command, environment, nil
}
