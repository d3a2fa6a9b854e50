package repository

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// A folder is a model as it lies on disk.
type folder struct {
	dir      string
	config   *pb.ModelConfig // as written, plus its name and backend
	versions []int64         // those that its policy selects, ascending
}

// scan returns the folder of each model under the roots. A folder with neither
// a config nor a version is not a model.
func scan(roots []string) (map[string]string, error) {
	dirs := map[string]string{}
	for _, root := range roots {
		names, err := subfolders(root)
		if err != nil {
			return nil, fmt.Errorf("read the model repository: %w", err)
		}
		for _, name := range names {
			dir, err := filepath.Abs(filepath.Join(root, name))
			if err != nil {
				return nil, err
			}
			if _, err := os.Stat(filepath.Join(dir, config.FileName)); errors.Is(err, fs.ErrNotExist) && len(versionsIn(dir)) == 0 {
				continue
			}
			if other, ok := dirs[name]; ok && other != dir {
				return nil, fmt.Errorf("model '%s' is in two repositories: %s and %s", name, other, dir)
			}
			dirs[name] = dir
		}
	}
	return dirs, nil
}

// subfolders lists the folders in dir that are not hidden, following links.
func subfolders(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && info.IsDir() && !strings.HasPrefix(entry.Name(), ".") {
			names = append(names, entry.Name())
		}
	}
	return names, err
}

func versionsIn(dir string) (versions []int64) {
	names, _ := subfolders(dir) // an unreadable folder fails later, by name
	for _, name := range names {
		if n, err := strconv.ParseInt(name, 10, 64); err == nil && n >= 0 && strconv.FormatInt(n, 10) == name {
			versions = append(versions, n)
		}
	}
	slices.Sort(versions)
	return versions
}

func readFolder(dir string, autoComplete bool) (*folder, error) {
	c, err := config.Read(filepath.Join(dir, config.FileName))
	if errors.Is(err, fs.ErrNotExist) && autoComplete {
		c = &pb.ModelConfig{}
	} else if err != nil {
		return nil, err
	}
	name := filepath.Base(dir)
	if c.Name != "" && c.Name != name {
		return nil, &config.Problem{Field: "name", Text: fmt.Sprintf("'%s' must equal the model's folder, '%s'", c.Name, name)}
	}
	c.Name = name
	available := versionsIn(dir)
	if len(available) == 0 && c.GetEnsembleScheduling() != nil {
		available = []int64{1} // an ensemble's version folder is empty, and git drops it
	}
	f := &folder{dir: dir, config: c, versions: selectVersions(c.VersionPolicy, available)}
	if len(f.versions) == 0 {
		return nil, fmt.Errorf("%s has no version folder, such as 1/, that its version_policy selects", dir)
	}
	return f, config.ResolveBackend(c, filepath.Join(dir, strconv.FormatInt(slices.Max(f.versions), 10)))
}

// selectVersions applies a version policy to the ascending versions on disk.
func selectVersions(policy *pb.ModelVersionPolicy, available []int64) []int64 {
	switch {
	case policy.GetAll() != nil:
		return available
	case policy.GetSpecific() != nil:
		return slices.DeleteFunc(available, func(n int64) bool { return !slices.Contains(policy.GetSpecific().Versions, n) })
	case policy.GetLatest() != nil:
		return available[max(0, len(available)-int(policy.GetLatest().NumVersions)):]
	}
	return available[max(0, len(available)-1):]
}
