package tune

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/neso/neso/protocol/config"
)

// Write makes the best config the model's own. It keeps the old one, and returns where, or "" if there was none.
func (r *Result) Write() (backup string, err error) {
	path, mode := r.options.configPath(), fs.FileMode(0o644)
	if old, err := os.ReadFile(path); err == nil {
		if info, err := os.Stat(path); err == nil {
			mode = info.Mode().Perm()
		}
		for n := 1; backup == "" || !errors.Is(err, fs.ErrNotExist); n++ {
			backup = fmt.Sprintf("%s.%d.bak", path, n)
			if _, err = os.Lstat(backup); err != nil && !errors.Is(err, fs.ErrNotExist) {
				return "", err
			}
		}
		if err := replace(backup, old, mode); err != nil {
			return "", err
		}
	} else if !errors.Is(err, fs.ErrNotExist) {
		return "", err
	}
	return backup, replace(path, []byte(config.Format(r.Config)), mode)
}

// replace puts a new file in the place of path, all at once, and never writes through a link.
func replace(path string, data []byte, mode fs.FileMode) error {
	file, err := os.CreateTemp(filepath.Dir(path), ".tune-")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(data)
	if err := errors.Join(err, file.Chmod(mode), file.Close()); err != nil {
		return err
	}
	return os.Rename(file.Name(), path)
}
