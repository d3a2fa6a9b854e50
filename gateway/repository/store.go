package repository

import (
	"context"
	"errors"
	"fmt"
	"hash/maphash"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/neso/neso/protocol/config"
)

// A store is one root of the repository. Its String is the root's address.
type store interface {
	fmt.Stringer
	// names lists the folders that hold a config or a version.
	names(ctx context.Context) ([]string, error)
	// survey returns nil if there is no such model.
	survey(ctx context.Context, name string) (*survey, error)
	// fetch returns the model's folder. If it must copy the files, it asks room where to.
	fetch(ctx context.Context, name string, room func() (string, error)) (dir string, err error)
	close()
}

// A survey sums up a model's files, to tell whether they have changed.
type survey struct {
	stamps map[string]uint64 // by version folder; "" for the other files
	bytes  int64
}

var stampSeed = maphash.MakeSeed()

// add counts a file, given by its path in the model's folder. A folder's path ends in a slash.
func (s *survey) add(file string, size int64, revision string) {
	part, _, nested := strings.Cut(file, "/")
	if _, ok := versionNumber(part); !ok || !nested {
		part = ""
	}
	s.stamps[part] += maphash.String(stampSeed, fmt.Sprintln(file, size, revision))
	s.bytes += size
}

// litter reports whether a file or folder is left by an editor, a file manager or Python.
func litter(name string) bool {
	return strings.HasPrefix(name, ".") || strings.HasSuffix(name, "~") || name == "__pycache__" || name == "__MACOSX" || name == "lost+found"
}

func versionNumber(name string) (int64, bool) {
	n, err := strconv.ParseInt(name, 10, 64)
	return n, err == nil && n >= 0 && strconv.FormatInt(n, 10) == name
}

// marksModel reports whether a folder that holds this file or folder is a model.
func marksModel(name string) bool {
	_, isVersion := versionNumber(name)
	return isVersion || name == config.FileName || name == configsFolder
}

func openStores(ctx context.Context, o *Options) (stores []store, err error) {
	for _, root := range o.Roots {
		var s store
		if strings.Contains(root, "://") {
			s, err = openBucket(ctx, root)
		} else {
			root, err = filepath.Abs(root)
			s = &disk{root: root, static: o.Mode == None}
		}
		if err != nil {
			return stores, fmt.Errorf("open the model repository %s: %w", root, err)
		}
		if !slices.ContainsFunc(stores, func(other store) bool { return other.String() == s.String() }) {
			stores = append(stores, s)
		}
	}
	return stores, nil
}

// names lists the models of all the stores, in order.
func (r *Repository) names(ctx context.Context) (all []string, err error) {
	for _, s := range r.stores {
		names, err := s.names(ctx)
		if err != nil {
			return nil, fmt.Errorf("read the model repository %s: %w", s, err)
		}
		all = append(all, names...)
	}
	slices.Sort(all)
	return slices.Compact(all), nil
}

var errAbsent = errors.New("no repository has such a model")

// locate finds the one store that holds a model.
func (r *Repository) locate(ctx context.Context, name string) (home store, files *survey, err error) {
	if !validName(name) {
		return nil, nil, errAbsent
	}
	for _, s := range r.stores {
		switch found, err := s.survey(ctx, name); {
		case err != nil:
			return nil, nil, err
		case found != nil && home != nil:
			return nil, nil, fmt.Errorf("it is in two repositories, %s and %s; rename or remove one", home, s)
		case found != nil:
			home, files = s, found
		}
	}
	if home == nil {
		err = errAbsent
	}
	return home, files, err
}

// validName reports whether a model's folder can have this name.
func validName(name string) bool {
	const longest = 255
	return name != "" && len(name) <= longest && !litter(name) && !strings.ContainsAny(name, "/\x00")
}

// A disk is a local folder. Links are followed, since its owner made them.
type disk struct {
	root   string
	static bool // nothing reloads, so a survey need not walk the files
}

func (d *disk) String() string { return d.root }

func (d *disk) close() {}

func (d *disk) names(context.Context) ([]string, error) {
	names, err := subfolders(d.root)
	return slices.DeleteFunc(names, func(name string) bool { return !d.holds(name) }), err
}

// holds counts an unreadable folder as a model, so that it fails by name.
func (d *disk) holds(name string) bool {
	entries, err := os.ReadDir(filepath.Join(d.root, name))
	return errors.Is(err, fs.ErrPermission) || slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return marksModel(e.Name()) })
}

func (d *disk) fetch(_ context.Context, name string, _ func() (string, error)) (string, error) {
	return filepath.Join(d.root, name), nil
}

func (d *disk) survey(_ context.Context, name string) (*survey, error) {
	if !d.holds(name) {
		return nil, nil
	}
	s := &survey{stamps: map[string]uint64{}}
	if d.static {
		return s, nil
	}
	return s, s.walk(filepath.Join(d.root, name), "", nil)
}

// walk adds the files under sub. Above holds the folders that lead there, which a link may return to.
func (s *survey) walk(dir, sub string, above []fs.FileInfo) error {
	entries, err := os.ReadDir(filepath.Join(dir, sub))
	for _, entry := range entries {
		file := path.Join(sub, entry.Name())
		info, statErr := os.Stat(filepath.Join(dir, file))
		switch {
		case statErr != nil || litter(entry.Name()): // a load that needs the file will say so
		case !info.IsDir():
			// Unlike the modification time, the change time cannot be copied from an older file.
			s.add(file, info.Size(), fmt.Sprint(info.Sys().(*syscall.Stat_t).Ctim, info.ModTime().UnixNano()))
		case !slices.ContainsFunc(above, func(other fs.FileInfo) bool { return os.SameFile(info, other) }):
			s.add(file+"/", 0, "")
			err = errors.Join(err, s.walk(dir, file, append(above, info)))
		}
	}
	return err
}

// subfolders lists the folders in dir, apart from litter.
func subfolders(dir string) (names []string, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if info, err := os.Stat(filepath.Join(dir, entry.Name())); err == nil && info.IsDir() && !litter(entry.Name()) {
			names = append(names, entry.Name())
		}
	}
	return names, err
}
