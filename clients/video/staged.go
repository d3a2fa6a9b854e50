package video

import (
	"fmt"
	"os"
	"path/filepath"
)

// A staged file is written beside its place and moved there once it is whole,
// so that a failed run leaves an earlier result as it was.
type staged struct{ path, temporary string }

func stage(path string) (*staged, error) {
	dir, err := os.MkdirTemp(filepath.Dir(path), ".yoloclient-")
	if err != nil {
		return nil, fmt.Errorf("write %s: %w", path, err)
	}
	return &staged{path, filepath.Join(dir, "part"+filepath.Ext(path))}, nil
}

func (s *staged) commit() error { return os.Rename(s.temporary, s.path) }

func (s *staged) discard() { _ = os.RemoveAll(filepath.Dir(s.temporary)) }

// sameFile reports whether two paths lead to one file, or would.
func sameFile(a, b string) bool {
	infoA, errA := os.Stat(a)
	infoB, errB := os.Stat(b)
	return a != "" && (filepath.Clean(a) == filepath.Clean(b) || (errA == nil && errB == nil && os.SameFile(infoA, infoB)))
}
