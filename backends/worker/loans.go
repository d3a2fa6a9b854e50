package worker

import (
	"fmt"
	"sync"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

// loans holds a reference to each slab that a guest may still touch.
type loans struct {
	pool *slab.Pool

	mu     sync.Mutex
	slabs  map[uint64][]slab.Buffer // by offset in the file, one entry a loan
	closed bool
}

func newLoans(pool *slab.Pool) loans { return loans{pool: pool, slabs: map[uint64][]slab.Buffer{}} }

// lend puts tensors into wire form. A large one outside the pool is copied into it.
func (l *loans) lend(tensors []protocol.Tensor, onto []Tensor) ([]Tensor, error) {
	for _, t := range tensors {
		if len(t.Data) < slab.Threshold {
			onto = append(onto, Tensor{Tensor: t})
			continue
		}
		var err error
		if l.pool.Owns(t.Buffer) {
			t = t.Share()
		} else if t.Buffer, err = l.pool.Copy(t.Data); err != nil {
			for _, lent := range onto {
				if lent.Extent != nil {
					_ = l.end(lent.Extent.Slab)
				}
			}
			return nil, err
		}
		onto = append(onto, l.add(t))
	}
	return onto, nil
}

// lendNew lends a fresh slab of at least size bytes.
func (l *loans) lendNew(size int) (Tensor, error) {
	buf, err := l.pool.Get(max(size, slab.Threshold))
	if err != nil {
		return Tensor{}, err
	}
	return l.add(protocol.Tensor{Buffer: buf.Whole()}), nil
}

// add takes over t's reference.
func (l *loans) add(t protocol.Tensor) Tensor {
	offset, size := t.Slab.Extent()
	extent := &Extent{Slab: uint64(offset), SlabSize: uint64(size), Offset: uint64(t.Offset()), Size: uint64(len(t.Data))}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		t.Release()
	} else {
		l.slabs[extent.Slab] = append(l.slabs[extent.Slab], t.Whole())
	}
	return Tensor{Tensor: t, Extent: extent}
}

func (l *loans) end(offset uint64) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	held := l.slabs[offset]
	if len(held) == 0 {
		return fmt.Errorf("%w: slab %d is not on loan", errMalformed, offset)
	}
	held[len(held)-1].Release()
	l.slabs[offset] = held[:len(held)-1]
	return nil
}

// claim turns a guest's tensors into ones that the caller owns.
func (l *loans) claim(wire []Tensor) ([]protocol.Tensor, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	tensors := make([]protocol.Tensor, len(wire))
	for i, t := range wire {
		if !t.Type.Valid() {
			protocol.Release(tensors)
			return nil, fmt.Errorf("%w: tensor '%s' has no type", errMalformed, t.Name)
		}
		tensors[i] = t.Tensor
		if e := t.Extent; e != nil {
			held := l.slabs[e.Slab]
			if len(held) == 0 || e.Size > uint64(len(held[0].Data)) || e.Offset > uint64(len(held[0].Data))-e.Size {
				protocol.Release(tensors)
				return nil, fmt.Errorf("%w: tensor '%s' lies outside the slabs on loan", errMalformed, t.Name)
			}
			tensors[i].Buffer = held[0].Slice(int(e.Offset), int(e.Offset+e.Size))
		}
	}
	return tensors, nil
}

// close ends every loan; the guest must be dead.
func (l *loans) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, held := range l.slabs {
		for i := range held {
			held[i].Release()
		}
	}
	l.slabs, l.closed = nil, true
}
