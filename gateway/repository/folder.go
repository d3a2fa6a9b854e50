package repository

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync/atomic"

	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// configsFolder holds the configs that Options.ConfigName chooses from.
const configsFolder = "configs"

// A folder is a model as it lies on disk.
type folder struct {
	name, dir    string
	*config.File         // as written, plus its name and backend
	versions     []int64 // those that its policy selects, ascending
	files        *survey // nil if a client overrode anything

	temp  string // holds dir if that is a copy, and goes with the last user
	users atomic.Int32
}

func (f *folder) release() {
	if f.users.Add(-1) == 0 {
		_ = os.RemoveAll(f.temp) // or else Close does
	}
}

func (f *folder) steps() []*pb.ModelEnsembling_Step {
	return f.Config.GetEnsembleScheduling().GetStep()
}

// readConfig sets f.File unless the config cannot be parsed at all.
func (f *folder) readConfig(o *Options) (err error) {
	if o.ConfigName != "" {
		if f.File, err = config.Open(filepath.Join(f.dir, configsFolder, o.ConfigName+".pbtxt")); !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	path := filepath.Join(f.dir, config.FileName)
	if f.File, err = config.Open(path); errors.Is(err, fs.ErrNotExist) && o.Env.AutoComplete {
		f.File, err = &config.File{Config: &pb.ModelConfig{}, Path: f.dir}, nil
	}
	return err
}

// resolve works out the model's versions and backend, and returns what stops it from loading.
func (f *folder) resolve(o *Options) error {
	c := f.Config
	var problems []error
	if c.Name != "" && c.Name != f.name {
		problems = append(problems, config.Problemf("name", "'%s' must equal the model's folder, '%s'; change or remove it", c.Name, f.name))
	}
	c.Name = f.name
	available := versionsIn(f.dir)
	if len(available) == 0 && (c.GetEnsembleScheduling() != nil || c.Backend == config.Remote) {
		available = []int64{1} // their version folders are empty, and git and buckets drop those
	}
	f.versions = selectVersions(c.VersionPolicy, available)
	for _, n := range c.GetVersionPolicy().GetSpecific().GetVersions() {
		if !slices.Contains(available, n) && len(f.versions) > 0 {
			o.Env.Log.Warn("version_policy names a version that has no folder", "model", f.name, "version", n)
		}
	}
	switch {
	case len(available) == 0:
		return errors.Join(append(problems, &config.Problem{File: f.dir, Text: "has no version folder; put the model's files in one, such as 1/"})...)
	case len(f.versions) == 0:
		return errors.Join(append(problems, config.Problemf("version_policy", "selects none of the versions in the folder, %v", available))...)
	}
	err := config.ResolveBackend(c, f.versionDir(slices.Max(f.versions)))
	if err == nil {
		err = config.Screen(c)
	}
	if name := backendOf(c); err == nil && o.Backends[name] == nil {
		err = config.Problemf("backend", "unknown backend '%s'; %s", name, config.Suggest(name, slices.Sorted(maps.Keys(o.Backends))))
	}
	return errors.Join(append(problems, err)...)
}

func backendOf(c *pb.ModelConfig) string { return cmp.Or(c.Backend, c.Platform) }

func (f *folder) versionDir(number int64) string {
	return filepath.Join(f.dir, strconv.FormatInt(number, 10))
}

func versionsIn(dir string) (versions []int64) {
	names, _ := subfolders(dir) // an unreadable folder has failed at its config
	for _, name := range names {
		if n, ok := versionNumber(name); ok {
			versions = append(versions, n)
		}
	}
	slices.Sort(versions)
	return versions
}

// selectVersions applies a version policy to the ascending versions on disk.
func selectVersions(policy *pb.ModelVersionPolicy, available []int64) []int64 {
	switch {
	case policy.GetAll() != nil:
		return available
	case policy.GetSpecific() != nil:
		return slices.DeleteFunc(slices.Clone(available), func(n int64) bool { return !slices.Contains(policy.GetSpecific().Versions, n) })
	case policy.GetLatest() != nil:
		return available[max(0, len(available)-int(policy.GetLatest().NumVersions)):]
	}
	return available[max(0, len(available)-1):]
}
