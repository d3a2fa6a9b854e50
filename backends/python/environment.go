package python

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/worker"
	"github.com/neso/neso/protocol/config"
)

// EnvParam names a model's Python environment: a venv, a conda folder, or a tar archive of either.
const EnvParam = "EXECUTION_ENV_PATH"

// An environment is a Python installation that a model is using.
type environment struct {
	interpreter string
	vars        []string
	close       func()
}

func (e *environment) command(args ...string) worker.Command {
	return worker.Command{Path: e.interpreter, Args: args, Env: slices.Clone(e.vars)}
}

func openEnvironment(ctx context.Context, spec *backends.Spec) (*environment, error) {
	e := &environment{close: func() {}}
	path := strings.ReplaceAll(config.Param(spec.Config, EnvParam), "$$TRITON_MODEL_DIRECTORY", spec.Dir)
	if path == "" {
		var err error
		if e.interpreter, err = exec.LookPath(cmp.Or(spec.Python, "python3")); err != nil {
			return nil, fmt.Errorf("no Python to run the model in; activate an environment or give --python: %w", err)
		}
		return e, nil
	}
	dir, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	info, err := os.Stat(dir)
	if err == nil && !info.IsDir() {
		dir, e.close, err = unpack(ctx, archive{dir, info.ModTime()})
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", EnvParam, err)
	}
	if e.interpreter, err = exec.LookPath(filepath.Join(dir, "bin", "python")); err != nil {
		e.close()
		return nil, fmt.Errorf("%s: %s is not a Python environment: %w", EnvParam, path, err)
	}
	e.vars = []string{prepend("PATH", filepath.Join(dir, "bin")), prepend("LD_LIBRARY_PATH", filepath.Join(dir, "lib")), "PYTHONHOME="}
	return e, nil
}

// prepend leaves no empty entry in the list, which would mean the working folder.
func prepend(name, dir string) string {
	return name + "=" + strings.TrimSuffix(dir+":"+os.Getenv(name), ":")
}

type archive struct {
	path     string
	modified time.Time
}

// An unpacking is shared by the models that name one archive, which may hold gigabytes.
type unpacking struct {
	users int // guarded by unpackings
	once  sync.Once
	dir   string
	err   error
}

var unpackings = struct {
	sync.Mutex
	of map[archive]*unpacking
}{of: map[archive]*unpacking{}}

// unpack returns a temporary folder that holds the archive's files until every user has released it.
func unpack(ctx context.Context, a archive) (dir string, release func(), err error) {
	unpackings.Lock()
	u := cmp.Or(unpackings.of[a], &unpacking{})
	unpackings.of[a] = u
	u.users++
	unpackings.Unlock()
	release = func() {
		unpackings.Lock()
		u.users--
		last := u.users == 0
		if last {
			delete(unpackings.of, a)
		}
		unpackings.Unlock()
		if last {
			_ = os.RemoveAll(u.dir) // what is left is in the system's temporary folder
		}
	}
	u.once.Do(func() {
		if u.dir, u.err = os.MkdirTemp("", "neso-env-"); u.err != nil {
			return
		}
		if out, err := exec.CommandContext(ctx, "tar", "--no-same-owner", "-xf", a.path, "-C", u.dir).CombinedOutput(); err != nil {
			u.err = fmt.Errorf("unpack %s: %w: %.1000s", a.path, err, out)
		}
	})
	if u.err != nil {
		release()
		return "", nil, u.err
	}
	return u.dir, release, nil
}
