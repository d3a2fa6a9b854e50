package slab

import (
	"errors"
	"testing"
	"testing/synctest"
	"time"
)

func newPool(t *testing.T, limit int64) *Pool {
	t.Helper()
	pool, err := NewPool(limit)
	if err != nil {
		t.Fatal(err)
	}
	return pool
}

func TestASlabIsReusedOnlyAfterItsLastRelease(t *testing.T) {
	pool := newPool(t, 1<<20)
	whole, _ := pool.Get(1 << 20)
	slab, part := whole.Slab, whole.Slice(100, 200)
	whole.Release()
	if _, err := pool.Get(Threshold); !errors.Is(err, ErrExhausted) || part.Offset() != 100 {
		t.Fatalf("with a part still held: offset %d, error %v", part.Offset(), err)
	}
	part.Release()
	if again, err := pool.Get(1<<20 - 5); err != nil || again.Slab != slab || len(again.Data) != 1<<20-5 {
		t.Errorf("after the last release: %v", err)
	}
}

func TestAnotherMappingSeesTheSameBytes(t *testing.T) {
	pool := newPool(t, 1<<20)
	_, _ = pool.Get(Threshold)
	buf, _ := pool.Get(Threshold + 1)
	buf.Data[Threshold] = 42
	offset, size := buf.Slab.Extent()
	if mem, err := Map(pool.File(), offset, size); err != nil || mem[Threshold] != 42 {
		t.Errorf("mapping it again: %v", err)
	}
}

func TestIdleSlabsGiveTheirPagesBack(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pool := newPool(t, 1<<20)
		buf, _ := pool.Get(Threshold)
		data := buf.Data
		data[0] = 1
		buf.Release()
		time.Sleep(2*sweepEvery + time.Second)
		pool.mu.Lock()
		defer pool.mu.Unlock()
		if data[0] != 0 || pool.resident != 0 || pool.sweeping {
			t.Errorf("byte %d, resident %d, sweeping %v", data[0], pool.resident, pool.sweeping)
		}
	})
}
