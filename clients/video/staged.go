package video

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// A staged file is written beside its place and moved there once it is whole,
// so that a failed run leaves an earlier result as it was.
// A device or a pipe is written directly, and has no folder.
type staged struct{ path, folder, temporary string }

func stage(path string) (*staged, error) {
	if info, err := os.Stat(path); err == nil && info.IsDir() {
		return nil, fmt.Errorf("write %s: it is a folder", path)
	} else if err == nil && (!info.Mode().IsRegular() || path == "/dev/stdout") {
		return &staged{path: path, temporary: path}, nil
	}
	name := "part" + strings.ToLower(filepath.Ext(path))
	if target, err := filepath.EvalSymlinks(path); err == nil {
		path = target
	}
	folder, err := os.MkdirTemp(filepath.Dir(path), ".yoloclient-")
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", path, errors.Unwrap(err))
	}
	return &staged{path, folder, filepath.Join(folder, name)}, nil
}

func (s *staged) commit() error {
	if s.folder == "" {
		return nil
	}
	if earlier, err := os.Stat(s.path); err == nil {
		_ = os.Chmod(s.temporary, earlier.Mode()) // some file systems have no modes
	}
	return os.Rename(s.temporary, s.path)
}

// salvage keeps the file under a new name beside its place, and returns that.
func (s *staged) salvage() (string, error) {
	ext := filepath.Ext(s.path)
	file, err := os.CreateTemp(filepath.Dir(s.path), strings.TrimSuffix(filepath.Base(s.path), ext)+".partial-*"+ext)
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(file.Close(), os.Rename(s.temporary, file.Name()))
}

func (s *staged) discard() { _ = os.RemoveAll(s.folder) }
