package kserve

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

const sharedMemoryDir = "/dev/shm"

// SharedMemory is bytes that the client and a server on the same machine both map.
type SharedMemory struct {
	Data   []byte
	name   string
	client *Client
}

// Share creates size bytes of shared memory, which only this user can open,
// and registers them under a name that no other client has.
func (c *Client) Share(ctx context.Context, size int) (*SharedMemory, error) {
	file, err := os.CreateTemp(sharedMemoryDir, "kserve_")
	if err != nil {
		return nil, fmt.Errorf("create shared memory: %w", err)
	}
	defer file.Close()
	m := &SharedMemory{name: filepath.Base(file.Name()), client: c}
	// Reserving the pages turns a full /dev/shm into an error here, rather than SIGBUS later.
	if err = unix.Fallocate(int(file.Fd()), 0, 0, int64(size)); err != nil {
		err = fmt.Errorf("reserve %d bytes in %s: %w", size, sharedMemoryDir, err)
	} else if m.Data, err = slab.Map(file, 0, size); err == nil {
		if err = c.RegisterSharedMemory(ctx, m.name, "/"+m.name, 0, uint64(size)); err == nil {
			return m, nil
		}
		_ = unix.Munmap(m.Data)
	}
	_ = os.Remove(file.Name())
	return nil, err
}

// Region refers to m.Data[offset:offset+size], as the place of an input or an output.
func (m *SharedMemory) Region(offset, size int) *protocol.Region {
	return &protocol.Region{Name: m.name, Offset: int64(offset), Size: int64(size)}
}

// Close unregisters and frees the memory. Data must not be used afterwards.
func (m *SharedMemory) Close(ctx context.Context) error {
	return errors.Join(m.client.UnregisterSharedMemory(ctx, m.name), unix.Munmap(m.Data), os.Remove(filepath.Join(sharedMemoryDir, m.name)))
}
