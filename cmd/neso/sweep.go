package main

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"strings"
	"time"

	"github.com/kballard/go-shellquote"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/neso/neso/perf/llm"
)

func init() { root.AddCommand(sweepCommand()) }

func sweepCommand() *cobra.Command {
	var (
		o                   llm.Options
		clientArgs, dataset string
	)
	// The flags of vLLM's benchmark, which --client-args may hold too.
	client := pflag.NewFlagSet("--client-args", pflag.ContinueOnError)
	client.StringVar(&o.Backend, "backend", "vllm", "the `API`: vllm or openai (completions), openai-chat, or generate_stream (Neso, Triton)")
	client.StringVar(&o.BaseURL, "base-url", "", "the server's `URL`, in place of --host and --port")
	client.StringVar(&o.Endpoint, "endpoint", "", "the `path` of requests (default: the backend's)")
	client.StringVar(&o.ServedName, "served-model-name", "", "the model's `name` in requests (default: --model)")
	client.StringVar(&o.ExtraBody, "extra-body", "", "a `JSON` object of more fields for each request, such as {\"temperature\": 0}")
	client.StringArrayVar(&o.Headers, "header", nil, "a request header, as `NAME=VALUE`; may be repeated")
	client.StringVar(&dataset, "dataset-name", "random", "the `kind` of prompts; only random has the stated lengths")
	client.IntVar(&o.NumPrompts, "num-prompts", 1000, "requests for each combination")
	client.IntVar(&o.NumWarmups, "num-warmups", 0, "unmeasured requests before each combination")
	client.Float64Var(&o.RequestRate, "request-rate", math.Inf(1), "Poisson arrivals a second")

	cmd := &cobra.Command{
		Use:   "sweep --model NAME --concurrencies LIST --input-lengths LIST --output-lengths LIST --log-dir DIR",
		Short: "Benchmark an LLM server over concurrencies and lengths",
		Long: `Benchmark an LLM server at every combination of concurrency, input length and
output length. Each row is saved in DIR/results.csv as it finishes, and the same
command resumes an interrupted sweep.

With --cpus_bind, --server-command or --deployment-files-root, the sweep starts
the server and stops it. Otherwise it measures the one at --host and --port.`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := parseClientArgs(client, clientArgs); err != nil {
				return fmt.Errorf("--client-args: %w", err)
			}
			if dataset != "random" {
				return fmt.Errorf("--dataset-name must be random, the only kind whose lengths can be set; got %q", dataset)
			}
			if math.IsInf(o.RequestRate, 1) {
				o.RequestRate = 0
			}
			// Not as the flags' defaults, which --help would print.
			o.HFToken, o.APIKey = cmp.Or(o.HFToken, os.Getenv("HF_TOKEN")), cmp.Or(o.APIKey, os.Getenv("VLLM_API_KEY"))
			o.Out = cmd.OutOrStdout()
			return llm.Sweep(cmd.Context(), o)
		},
	}
	flags := cmd.Flags()
	flags.AddFlagSet(client)
	flags.StringVar(&o.Model, "model", "", "the model's `name`")
	flags.IntSliceVar(&o.Concurrencies, "concurrencies", nil, "a `list` of requests in flight, such as 1,2,4")
	flags.IntSliceVar(&o.InputLengths, "input-lengths", nil, "a `list` of prompt lengths, in tokens")
	flags.IntSliceVar(&o.OutputLengths, "output-lengths", nil, "a `list` of output lengths, in tokens")
	flags.StringVar(&o.LogDir, "log-dir", "", "the `folder` for logs and results")
	flags.StringVar(&o.Host, "host", "127.0.0.1", "the server's `host`")
	flags.IntVar(&o.Port, "port", 8000, "the server's port")
	flags.StringVar(&o.APIKey, "api-key", "", "the server's `key` (default: $VLLM_API_KEY)")
	flags.DurationVar(&o.Timeout, "timeout", 10*time.Minute, "how long a stream may stay silent")
	flags.StringVar(&clientArgs, "client-args", "", "more `arguments`, as for vLLM's benchmark")
	flags.StringVar(&o.CPUsBind, "cpus_bind", "", "start vLLM on these `ranges`, such as \"0-23|24-47\", or auto: one thread a core for each NUMA node")
	flags.IntVar(&o.TP, "tp", 0, "tensor parallelism (default: one rank a range)")
	flags.IntVar(&o.KVCache, "kv_cache", 40, "the KV cache of each rank, in `GB`")
	flags.StringVar(&o.HFToken, "hf_token", "", "a Hugging Face `token` for the server (default: $HF_TOKEN)")
	flags.StringVar(&o.ServerArgs, "vllm-server-args", "", "more `arguments` for the server")
	flags.StringVar(&o.ServerCommand, "server-command", "", "start this `command` instead of vLLM, with {model}, {host}, {port}, {tp} and {cpus} filled in")
	flags.DurationVar(&o.StartTimeout, "start-timeout", 30*time.Minute, "how long the server may take to start")
	flags.StringVar(&o.DeploymentRoot, "deployment-files-root", "", "start the Compose project in this `folder`")
	flags.IntVar(&o.Deployments, "num-deployments", 0, "servers behind the load balancer, for the record")
	flags.IntVar(&o.CoresPerDeployment, "cores-per-deployment", 0, "cores of each, for the record")
	flags.String("vllm-root", "", "ignored: the sweep needs no `checkout` of vLLM")
	for _, name := range []string{"model", "concurrencies", "input-lengths", "output-lengths", "log-dir"} {
		cobra.CheckErr(cmd.MarkFlagRequired(name))
	}
	return cmd
}

// parseClientArgs also accepts the arguments of vLLM's benchmark that make no difference here.
func parseClientArgs(client *pflag.FlagSet, line string) error {
	args, err := shellquote.Split(line)
	if err != nil {
		return err
	}
	for name := range strings.FieldsSeq("ignore-eos trust-remote-code disable-tqdm save-result") {
		client.Bool(name, false, "")
	}
	for name := range strings.FieldsSeq("tokenizer seed percentile-metrics metric-percentiles") {
		client.String(name, "", "")
	}
	if err := client.Parse(args); err != nil {
		return err
	}
	if client.NArg() > 0 {
		return errors.New("it holds a value that follows no flag")
	}
	return nil
}
