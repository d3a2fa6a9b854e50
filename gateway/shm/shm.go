// Package shm holds the regions of POSIX shared memory that clients register.
//
// A client can shrink or rewrite its region at any time, so tensors are copied
// in and out, and only here: no other code ever sees a region's memory.
package shm

import (
	"errors"
	"maps"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"github.com/neso/neso/protocol"
)

// MaxRegions is how many regions may be registered at once. Each takes one of the process's memory mappings.
const MaxRegions = 16384

// folder is where shm_open keeps its objects.
const folder = "/dev/shm/"

// Info describes a region: Size bytes of the object Key, from Offset.
type Info struct {
	Name, Key    string
	Offset, Size uint64
}

// A Registry is a set of regions, for any number of goroutines. Its zero value is empty.
type Registry struct {
	mu      sync.RWMutex
	regions map[string]*region
}

type region struct {
	Info
	mapping []byte       // from the start of the page that holds Offset
	refs    atomic.Int32 // the registry's and each window's
}

func (r *region) release() {
	if r.refs.Add(-1) == 0 {
		_ = unix.Munmap(r.mapping) // it fails only for memory that is not mapped
	}
}

// Register maps a region.
func (r *Registry) Register(info Info) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case info.Name == "":
		return protocol.InvalidArgument.Errorf("a shared memory region needs a name")
	case r.regions[info.Name] != nil:
		return protocol.AlreadyExists.Errorf("shared memory region '%s' already in manager", info.Name)
	case len(r.regions) == MaxRegions:
		return protocol.Unavailable.Errorf("%d shared memory regions are registered already: unregister some", MaxRegions)
	case r.regions == nil:
		r.regions = map[string]*region{}
	}
	mapping, err := open(info)
	if err != nil {
		return err
	}
	added := &region{Info: info, mapping: mapping}
	added.refs.Store(1)
	r.regions[info.Name] = added
	return nil
}

func open(info Info) ([]byte, error) {
	name := strings.TrimLeft(info.Key, "/")
	if name == "" || name == "." || name == ".." || strings.Contains(name, "/") {
		return nil, protocol.InvalidArgument.Errorf("cannot register shared memory region '%s' - invalid shm key '%s': expected a name such as '/input'", info.Name, info.Key)
	}
	file, err := os.OpenFile(folder+name, os.O_RDWR|unix.O_NOFOLLOW|unix.O_NONBLOCK, 0)
	if err != nil {
		return nil, protocol.Internal.Errorf("Unable to open shared memory region: '%s': %w", info.Key, errors.Unwrap(err))
	}
	defer file.Close()
	stat, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if size := uint64(stat.Size()); !stat.Mode().IsRegular() || info.Size == 0 || info.Size > size || info.Offset > size-info.Size {
		return nil, protocol.InvalidArgument.Errorf("failed to register shared memory region '%s': invalid args: byte_size %d at offset %d is not a part of '%s', which has %d bytes",
			info.Name, info.Size, info.Offset, info.Key, size)
	}
	lead := info.Offset % uint64(os.Getpagesize())
	mapping, err := unix.Mmap(int(file.Fd()), int64(info.Offset-lead), int(lead+info.Size), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, protocol.InvalidArgument.Errorf("failed to register shared memory region '%s': %w", info.Name, err)
	}
	return mapping, nil
}

// Unregister forgets a region or, for the empty name, all of them. Requests in flight keep theirs.
func (r *Registry) Unregister(name string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, region := range r.named(name) {
		delete(r.regions, region.Name)
		region.release()
	}
}

// Status describes a region or, for the empty name, all of them.
func (r *Registry) Status(name string) (list []Info, err error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	for _, region := range r.named(name) {
		list = append(list, region.Info)
	}
	if name != "" && list == nil {
		return nil, protocol.NotFound.Errorf("Unable to find system shared memory region: '%s'", name)
	}
	return list, nil
}

func (r *Registry) named(name string) []*region {
	if one := r.regions[name]; one != nil {
		return []*region{one}
	}
	if name == "" {
		return slices.Collect(maps.Values(r.regions))
	}
	return nil
}

// A Window is the part of a region that one tensor uses. It stays mapped until Close.
type Window struct {
	region *region
	memory []byte
}

// Open returns the window that a tensor's parameters describe.
func (r *Registry) Open(at protocol.Region) (*Window, error) {
	r.mu.RLock()
	defer r.mu.RUnlock()
	region := r.regions[at.Name]
	if region == nil {
		return nil, protocol.NotFound.Errorf("Unable to find shared memory region: '%s'", at.Name)
	}
	if offset, size := uint64(at.Offset), uint64(at.Size); size > region.Size || offset > region.Size-size {
		return nil, protocol.InvalidArgument.Errorf("Invalid offset + byte size for shared memory region: '%s': %d + %d is past its %d bytes", at.Name, at.Offset, at.Size, region.Size)
	}
	region.refs.Add(1)
	start := len(region.mapping) - int(region.Size) + int(at.Offset)
	return &Window{region, region.mapping[start : start+int(at.Size)]}, nil
}

// Close gives the window up.
func (w *Window) Close() { w.region.release() }

// Load copies the start of the window into data.
func (w *Window) Load(data []byte) error { return w.copy(data, w.memory) }

// Store copies data to the start of the window, if it fits.
func (w *Window) Store(data []byte) error {
	if len(data) > len(w.memory) {
		return protocol.Internal.Errorf("shared memory size specified with the request (%d bytes) should be at least %d bytes to hold the results", len(w.memory), len(data))
	}
	return w.copy(w.memory, data)
}

// copy survives the SIGBUS that comes of touching pages that the client has cut off.
func (w *Window) copy(to, from []byte) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if recover() != nil {
			err = protocol.InvalidArgument.Errorf("shared memory region '%s' cannot be reached: '%s' has shrunk since it was registered, or %s is full", w.region.Name, w.region.Key, folder)
		}
	}()
	copy(to, from)
	return nil
}
