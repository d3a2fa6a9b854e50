package native

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
)

// findLibrary looks in dir, beside the program, in the active Python environment, then in the system.
func (r *Runtime) findLibrary(dir string) (string, error) {
	var prefixes []string
	if self, err := os.Executable(); err == nil {
		root := filepath.Dir(filepath.Dir(self))
		prefixes = append(prefixes, root, filepath.Join(root, ".deps", "env"))
	}
	prefixes = append(prefixes, os.Getenv("VIRTUAL_ENV"), os.Getenv("CONDA_PREFIX"))
	dirs := []string{dir, filepath.Join(dir, r.Name)}
	if dir == "" {
		dirs = nil
	}
	for _, prefix := range slices.DeleteFunc(prefixes, func(p string) bool { return p == "" }) {
		dirs = append(dirs, filepath.Join(prefix, "lib"))
	}
	if path := r.firstIn(dirs); path != "" {
		return path, nil
	}
	// The wheels keep their libraries in a subfolder of the package.
	const locate = "import importlib.util as u, sys; print(u.find_spec(sys.argv[1]).submodule_search_locations[0])"
	rest := append(filepath.SplitList(os.Getenv("LD_LIBRARY_PATH")), "/usr/local/lib", "/usr/lib", "/usr/lib64", "/usr/lib/x86_64-linux-gnu", "/usr/lib/aarch64-linux-gnu")
	if out, err := exec.Command("python3", "-c", locate, r.Name).Output(); err == nil {
		pkg := strings.TrimSpace(string(out))
		rest = append([]string{filepath.Join(pkg, "capi"), filepath.Join(pkg, "libs")}, rest...)
	}
	if path := r.firstIn(rest); path != "" {
		return path, nil
	}
	return "", fmt.Errorf("%s was not found: run `pip install %s` in the active Python environment, or give its folder with --backend-directory", r.Library, r.Name)
}

func (r *Runtime) firstIn(dirs []string) string {
	for _, dir := range dirs {
		entries, _ := os.ReadDir(dir) // most of them are not there
		for _, entry := range entries {
			if ok, _ := filepath.Match(r.Library, entry.Name()); ok {
				return filepath.Join(dir, entry.Name())
			}
		}
	}
	return ""
}
