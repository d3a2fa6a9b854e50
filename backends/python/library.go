package python

import (
	"archive/zip"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

//go:embed lib/*.py lib/neso_worker/*.py
var sources embed.FS

// cleanPath keeps the server's working folder out of what Python imports from.
const cleanPath = `import os, sys
sys.path[:] = filter(None, sys.path)`

// bootstrap imports the library from descriptor 6, by a path that a model's own child processes can open too.
const bootstrap = cleanPath + `
if sys.version_info < (3, 9): sys.exit("Python 3.9 or later is needed")
sys.path.insert(0, f"/proc/{os.getpid()}/fd/6")
from neso_worker.main import main
main()`

// library returns the worker's code as a zip file in memory, so that it needs no writable disk.
var library = sync.OnceValues(func() (*os.File, error) {
	fd, err := unix.MemfdCreate("neso-python", unix.MFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("store the Python worker's code: %w", err)
	}
	file := os.NewFile(uintptr(fd), "library")
	lib, err := fs.Sub(sources, "lib")
	if err != nil {
		return nil, err
	}
	archive := zip.NewWriter(file)
	return file, errors.Join(archive.AddFS(lib), archive.Close())
})
