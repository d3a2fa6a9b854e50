package slab

import (
	"errors"
	"fmt"
	"math/bits"
	"os"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// ErrExhausted reports that a pool's limit leaves no room for a buffer.
var ErrExhausted = errors.New("tensor memory is exhausted")

// sweepEvery is how often idle slabs are looked at; the second look frees their pages.
const sweepEvery = 5 * time.Second

// A Pool hands out buffers, to any number of goroutines. The nil Pool
// allocates everything on the Go heap.
type Pool struct {
	limit int64
	file  *os.File

	mu       sync.Mutex
	warm     map[int][]*Slab // idle and backed by pages, by size, newest last
	cold     map[int][]*Slab // idle, their pages given back
	inUse    int64
	resident int64 // inUse plus warm
	fileSize int64
	sweeping bool
}

// NewPool returns a pool that holds at most limit bytes at once.
func NewPool(limit int64) (*Pool, error) {
	fd, err := unix.MemfdCreate("neso-slabs", unix.MFD_CLOEXEC|unix.MFD_ALLOW_SEALING)
	if err != nil {
		return nil, fmt.Errorf("create tensor memory: %w", err)
	}
	file := os.NewFile(uintptr(fd), "slabs")
	// A worker that shrank the file would fault every process that maps it.
	if _, err := unix.FcntlInt(uintptr(fd), unix.F_ADD_SEALS, unix.F_SEAL_SHRINK|unix.F_SEAL_SEAL); err != nil {
		return nil, errors.Join(fmt.Errorf("seal tensor memory: %w", err), file.Close())
	}
	return &Pool{limit: limit, file: file, warm: map[int][]*Slab{}, cold: map[int][]*Slab{}}, nil
}

// File returns the memfd that workers inherit.
func (p *Pool) File() *os.File { return p.file }

// Owns reports whether b lies in one of p's slabs.
func (p *Pool) Owns(b Buffer) bool { return b.Slab != nil && b.Slab.pool == p }

// InUse returns the bytes of slabs that have not been released.
func (p *Pool) InUse() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.inUse
}

// Get returns a buffer of n bytes, whose contents are undefined.
func (p *Pool) Get(n int) (Buffer, error) {
	if p == nil || n < Threshold {
		return Buffer{Data: make([]byte, n, (n+7)&^7)}, nil // a whole number of words is word-aligned
	}
	size := sizeClass(n)
	p.mu.Lock()
	defer p.mu.Unlock()
	if int64(n) > p.limit || p.inUse+int64(size) > p.limit {
		return Buffer{}, fmt.Errorf("%w: %d more bytes do not fit beside the %d in use, of %d allowed", ErrExhausted, n, p.inUse, p.limit)
	}
	s := pop(p.warm, size)
	if s == nil {
		if p.resident+int64(size) > p.limit {
			p.cool(0)
		}
		var err error
		if s = pop(p.cold, size); s == nil {
			if s, err = p.grow(size); err != nil {
				return Buffer{}, err
			}
		}
		p.resident += int64(size)
	}
	p.inUse += int64(size)
	s.refs.Store(1)
	return Buffer{s.mem[:n], s}, nil
}

// Copy returns a buffer that holds a copy of data.
func (p *Pool) Copy(data []byte) (Buffer, error) {
	b, err := p.Get(len(data))
	copy(b.Data, data)
	return b, err
}

// sizeClass rounds n up to one of four sizes in each doubling.
func sizeClass(n int) int {
	step := 1 << (bits.Len(uint(n-1)) - 3)
	step = max(step, os.Getpagesize())
	return (n + step - 1) &^ (step - 1)
}

func pop(lists map[int][]*Slab, size int) *Slab {
	list := lists[size]
	if len(list) == 0 {
		return nil
	}
	lists[size] = list[:len(list)-1]
	return list[len(list)-1]
}

func (p *Pool) grow(size int) (*Slab, error) {
	if err := p.file.Truncate(p.fileSize + int64(size)); err != nil {
		return nil, fmt.Errorf("grow tensor memory: %w", err)
	}
	p.fileSize += int64(size)
	mem, err := Map(p.file, p.fileSize-int64(size), size)
	if err != nil {
		return nil, err
	}
	return &Slab{pool: p, mem: mem, offset: p.fileSize - int64(size)}, nil
}

// Map maps the slab with the given extent from a pool's file.
func Map(file *os.File, offset int64, size int) ([]byte, error) {
	mem, err := unix.Mmap(int(file.Fd()), offset, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		return nil, fmt.Errorf("map tensor memory: %w", err)
	}
	return mem, nil
}

func (p *Pool) put(s *Slab) {
	poison(s.mem)
	p.mu.Lock()
	defer p.mu.Unlock()
	s.sweeps = 0
	p.inUse -= int64(len(s.mem))
	p.warm[len(s.mem)] = append(p.warm[len(s.mem)], s)
	if !p.sweeping {
		p.sweeping = true
		time.AfterFunc(sweepEvery, p.sweep)
	}
}

// sweep stands in for the garbage collector, which cannot see slabs.
// It stops once none is warm, so an idle server has no timer running.
func (p *Pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.cool(1)
	if p.sweeping = p.resident > p.inUse; p.sweeping {
		time.AfterFunc(sweepEvery, p.sweep)
	}
}

// cool frees the pages of slabs that have sat through at least minSweeps sweeps.
func (p *Pool) cool(minSweeps int) {
	for size, list := range p.warm {
		kept := list[:0]
		for _, s := range list {
			if s.sweeps < minSweeps {
				s.sweeps++
				kept = append(kept, s)
				continue
			}
			_ = unix.Madvise(s.mem, unix.MADV_REMOVE) // on failure the pages merely stay
			p.resident -= int64(size)
			p.cold[size] = append(p.cold[size], s)
		}
		p.warm[size] = kept
	}
}
