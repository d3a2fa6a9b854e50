package main

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/neso/neso/gateway"
	"github.com/neso/neso/gateway/repository"
)

func modelFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	m := &o.Models
	roots := flags.StringArray("model-repository", nil, "a `folder` of models, or an s3://, gs:// or as:// address; may be repeated")
	stores := flags.StringArray("model-store", nil, "another name for --model-repository `folder`")
	mode := flags.String("model-control-mode", "none", "what loads models: `none`, poll, explicit or on-demand")
	flags.StringArrayVar(&m.Preload, "load-model", nil, "in explicit or on-demand mode, a `model` to load at start, or * for all; may be repeated")
	interval := seconds(flags, "repository-poll-secs", 15, "how often poll mode looks for changes")
	idle := seconds(flags, "model-idle-secs", 0, "in on-demand mode, evict a model that has been unused this long")
	flags.Func("model-memory-budget", "in on-demand mode, evict models while their workers hold more than this `size`, such as 8GiB", func(text string) (err error) {
		m.MemoryBudget, err = parseSize(text)
		return err
	})
	uploads := tritonBool(flags, "allow-model-uploads", false, "let clients send a model's files, and so run any code, with a load request")
	threads := flags.Uint16("model-load-thread-count", 4, "how many models load at once, at start and in poll mode")
	retries := flags.Uint16("model-load-retry-count", 0, "how often to try again a load that a backend fails")
	finishConfigs := configFlags(flags, o)
	return func() error {
		m.Roots, m.Mode = slices.Concat(m.Roots, *roots, *stores), repository.Mode(strings.ToLower(*mode))
		m.PollInterval, m.IdleTimeout, m.AllowUploads = interval(), idle(), *uploads
		m.ParallelLoads, m.Retries = int(*threads), int(*retries)
		switch {
		case len(m.Roots) == 0 || slices.Contains(m.Roots, ""):
			return errors.New("--model-repository is required; `neso add yolo11n --model-repository DIR` makes one")
		case !slices.Contains([]repository.Mode{repository.None, repository.Poll, repository.Explicit, repository.OnDemand}, m.Mode):
			return fmt.Errorf("--model-control-mode: expected none, poll, explicit or on-demand, got %q", *mode)
		case len(m.Preload) > 0 && m.Mode != repository.Explicit && m.Mode != repository.OnDemand:
			return errors.New("--load-model needs --model-control-mode=explicit or on-demand")
		case len(m.Preload) > 1 && slices.Contains(m.Preload, "*"):
			return errors.New("--load-model=* loads every model, and must be the only --load-model")
		case (m.IdleTimeout > 0 || m.MemoryBudget > 0) && m.Mode != repository.OnDemand:
			return errors.New("--model-idle-secs and --model-memory-budget need --model-control-mode=on-demand")
		}
		return finishConfigs()
	}
}

// configFlags are those that decide how a config is read, which `neso check` shares.
func configFlags(flags *pflag.FlagSet, o *gateway.Options) func() error {
	m := &o.Models
	disable := flags.Bool("disable-auto-complete-config", false, "do not complete configs from model files")
	strict := tritonBool(flags, "strict-model-config", false, "the older way to say --disable-auto-complete-config")
	flags.StringVar(&m.ConfigName, "model-config-name", "", "prefer a model's configs/`NAME`.pbtxt to its config.pbtxt")
	m.DefaultBatch = map[string]int32{}
	flags.Func("backend-config", "`[BACKEND,]default-max-batch-size=N` sets the batch size that auto-complete gives; other settings are ignored", func(text string) error {
		setting, value, _ := strings.Cut(text, "=")
		backend, key, named := strings.Cut(setting, ",")
		if !named {
			backend, key = "", setting
		}
		switch {
		case key == "" || value == "":
			return errors.New("expected [BACKEND,]SETTING=VALUE")
		case key != "default-max-batch-size":
			o.Ignored = append(o.Ignored, "--backend-config="+setting)
			return nil
		}
		size, err := strconv.ParseUint(value, 10, 31)
		m.DefaultBatch[backend] = int32(size)
		return err
	})
	return func() error {
		if m.Env.AutoComplete = !*disable && !*strict; strings.ContainsAny(m.ConfigName, "/ ") {
			return fmt.Errorf("--model-config-name: expected a name with no slash or space, got %q", m.ConfigName)
		}
		return nil
	}
}

// parseSize reads a number of bytes, which may end in a unit such as MB or GiB.
func parseSize(text string) (int64, error) {
	number := strings.TrimRight(text, "KkMGTiB")
	unit := map[string]float64{"": 1, "B": 1, "kB": 1e3, "KB": 1e3, "MB": 1e6, "GB": 1e9, "TB": 1e12, "KiB": 1 << 10, "MiB": 1 << 20, "GiB": 1 << 30, "TiB": 1 << 40}[text[len(number):]]
	n, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if size := n * unit; err == nil && unit > 0 && size >= 0 && size < 1<<62 {
		return int64(size), nil
	}
	return 0, errors.New("expected a number of bytes, or a size such as 500MB or 8GiB")
}
