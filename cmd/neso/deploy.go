package main

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/neso/neso/deploy"
)

func init() { root.AddCommand(deployCommand()) }

type deployOptions struct {
	stack                          deploy.Stack
	vllm                           deploy.VLLM
	repository, ranges, proxy, dir string
	force                          bool
}

func deployCommand() *cobra.Command {
	var o deployOptions
	cmd := &cobra.Command{
		Use:   "deploy (--model-repository DIR | --model NAME) [flags] [-- SERVER_FLAG...]",
		Short: "Write Compose and HAProxy files for one replica per NUMA node",
		Example: `  neso deploy --model-repository models
  neso deploy --model meta-llama/Llama-3.1-8B-Instruct --docker_image vllm-cpu-env \
      --core_ranges 0-39,40-79 --ha_proxy_core 80 --kv_cache 80 -- --dtype bfloat16`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) > 0 && cmd.ArgsLenAtDash() != 0 {
				return fmt.Errorf("unexpected argument %q; the server's own flags go after --", args[0])
			}
			if err := o.complete(args); err != nil {
				return err
			}
			if err := o.stack.Write(o.dir, o.force); err != nil {
				return err
			}
			for i, cores := range o.stack.Replicas {
				fmt.Fprintf(cmd.OutOrStdout(), "Replica %d runs on cores %v.\n", i+1, cores)
			}
			fmt.Fprintf(cmd.OutOrStdout(), "Wrote %s and %s. `docker compose up -d` in their folder serves on %v.\n",
				filepath.Join(o.dir, deploy.ComposeFile), deploy.HAProxyFile, netip.AddrPortFrom(o.stack.Address, o.stack.HTTPPort))
			return nil
		},
	}
	flags := cmd.Flags()
	flags.SetNormalizeFunc(func(_ *pflag.FlagSet, name string) pflag.NormalizedName {
		name = strings.ReplaceAll(name, "-", "_")
		return pflag.NormalizedName(cmp.Or(map[string]string{"ha_core": "ha_proxy_core", "model_repository": "model-repository"}[name], name))
	})
	flags.StringVar(&o.repository, "model-repository", "", "deploy Neso over this `folder` of models")
	flags.StringVar(&o.vllm.Model, "model", "", "deploy vLLM with the model of this `name`")
	flags.StringVar(&o.vllm.Image, "docker_image", "", "the server's `image` (default: neso:cpu, or vllm-cpu-env)")
	flags.StringVar(&o.ranges, "core_ranges", "", "each replica's `cores`, as 0-23,24-47 or 0-3,8-11|4-7,12-15 (default: this machine's NUMA nodes)")
	flags.StringVar(&o.proxy, "ha_proxy_core", "", "the `cores` that HAProxy runs on (default: any)")
	flags.TextVar(&o.stack.Address, "ha_address", netip.MustParseAddr("127.0.0.1"), "the `address` to publish on; 0.0.0.0 admits other machines")
	flags.Uint16Var(&o.stack.HTTPPort, "ha_port", 8000, "the `port` to publish HTTP on")
	flags.Uint16Var(&o.stack.GRPCPort, "ha_grpc_port", 0, "the `port` to publish Neso's gRPC on (default: the next)")
	flags.UintVar(&o.vllm.KVCacheGiB, "kv_cache", 40, "each vLLM replica's KV cache, in `GiB`")
	flags.StringVar(&o.vllm.HubCache, "hf_cache", "", "the `folder` in which vLLM's replicas share downloads (default: ~/.cache/huggingface/hub)")
	flags.StringVarP(&o.dir, "output", "o", ".", "the `folder` to write to")
	flags.BoolVar(&o.force, "force", false, "replace files that are there")
	flags.Func("hf_token", "refused: export HF_TOKEN instead", func(string) error { o.vllm.Args = []string{"--hf-token"}; return nil })
	cmd.MarkFlagsOneRequired("model-repository", "model")
	for _, vllmOnly := range []string{"model", "kv_cache", "hf_cache", "hf_token"} {
		cmd.MarkFlagsMutuallyExclusive("model-repository", vllmOnly)
	}
	return cmd
}

func (o *deployOptions) complete(args []string) (err error) {
	s := &o.stack
	s.GRPCPort = cmp.Or(s.GRPCPort, s.HTTPPort+1)
	if s.Server, err = o.server(args); err != nil {
		return err
	}
	if o.proxy != "" {
		if s.ProxyCores, err = deploy.ParseCores(o.proxy); err != nil {
			return fmt.Errorf("--ha_proxy_core: %w", err)
		}
	}
	if o.ranges != "" {
		if s.Replicas, err = deploy.ParseRanges(o.ranges); err != nil {
			return fmt.Errorf("--core_ranges: %w", err)
		}
		return nil
	}
	// vLLM is slower with two threads on a core.
	if s.Replicas, err = deploy.NodeCores(os.DirFS("/sys"), s.ProxyCores, o.vllm.Model != ""); err != nil {
		return fmt.Errorf("read the NUMA nodes: %w; name the cores with --core_ranges", err)
	}
	return nil
}

func (o *deployOptions) server(args []string) (deploy.Server, error) {
	v := o.vllm
	if v.Model == "" {
		if o.stack.Address.IsLoopback() { // the replicas cannot see that, and must still keep web pages out
			args = append(args, "--allowed-host=localhost")
		}
		return deploy.Neso(v.Image, o.repository, args)
	}
	if v.KVCacheGiB == 0 {
		return deploy.Server{}, errors.New("--kv_cache must be 1 GiB or more")
	}
	v.Image, v.Args = cmp.Or(v.Image, "vllm-cpu-env"), append(v.Args, args...)
	v.HubCache = cmp.Or(v.HubCache, os.ExpandEnv("$HOME/.cache/huggingface/hub"))
	return v.Server()
}
