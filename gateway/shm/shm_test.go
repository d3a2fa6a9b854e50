package shm

import (
	"bytes"
	"errors"
	"math"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/neso/neso/protocol"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// object returns the key of a new shared-memory object of zeros.
func object(t *testing.T, size int64) string {
	file, err := os.CreateTemp(folder, "neso-test-") //nolint:usetesting // it must be in that folder
	must(t, err)
	t.Cleanup(func() { os.Remove(file.Name()) })
	must(t, errors.Join(file.Truncate(size), file.Close()))
	return filepath.Base(file.Name())
}

func TestAWindowTouchesOnlyItsOwnBytes(t *testing.T) {
	var r Registry
	key := object(t, 8192)
	must(t, r.Register(Info{Name: "r", Key: "/" + key, Offset: 4099, Size: 10}))
	w, err := r.Open(protocol.Region{Name: "r", Offset: 7, Size: 3})
	must(t, err)
	defer w.Close()
	if w.Store([]byte("long")) == nil {
		t.Error("4 bytes went into a window of 3")
	}
	must(t, w.Store([]byte("abc")))
	want := make([]byte, 8192)
	copy(want[4106:], "abc")
	if got, _ := os.ReadFile(folder + key); !bytes.Equal(got, want) {
		t.Errorf("'abc' is at byte %d, want it alone at 4106", bytes.Index(got, []byte("abc")))
	}
	for _, at := range []protocol.Region{{Offset: 8, Size: 3}, {Size: 11}, {Offset: math.MaxInt64, Size: math.MaxInt64}, {Offset: -1, Size: 1}} {
		at.Name = "r"
		if _, err := r.Open(at); !errors.Is(err, protocol.InvalidArgument) {
			t.Errorf("%+v: got %v", at, err)
		}
	}
}

func TestKeysAndRangesStayInsideTheObject(t *testing.T) {
	outside, key, link := filepath.Join(t.TempDir(), "file"), object(t, 64), object(t, 0)
	must(t, errors.Join(os.WriteFile(outside, make([]byte, 64), 0o600), os.Remove(folder+link), os.Symlink(outside, folder+link)))
	var r Registry
	for _, info := range []Info{
		{Key: "../.." + outside, Size: 1}, {Key: outside, Size: 1}, {Key: link, Size: 1}, {Key: "/", Size: 1}, {Key: "..", Size: 1},
		{Key: key + "\x00", Size: 1}, {Key: key, Size: 65}, {Key: key, Offset: 1, Size: 64}, {Key: key, Offset: math.MaxUint64, Size: 2},
	} {
		if info.Name = "r"; r.Register(info) == nil {
			t.Fatalf("registered %+v", info)
		}
	}
}

func TestAWindowOutlivesUnregisteringAndUnlinking(t *testing.T) {
	var r Registry
	key := object(t, 4)
	must(t, r.Register(Info{Name: "r", Key: key, Size: 4}))
	w, err := r.Open(protocol.Region{Name: "r", Size: 4})
	must(t, err)
	r.Unregister("")
	got := make([]byte, 4)
	must(t, errors.Join(os.Remove(folder+key), w.Store([]byte("kept")), w.Load(got)))
	w.Close()
	if maps, _ := os.ReadFile("/proc/self/maps"); string(got) != "kept" || strings.Contains(string(maps), key) {
		t.Errorf("read %q, and the mappings after the last use are:\n%s", got, maps)
	}
}

func TestAShrunkenRegionIsAnError(t *testing.T) {
	var r Registry
	const size = 1 << 20
	key := object(t, size)
	must(t, r.Register(Info{Name: "r", Key: key, Size: size}))
	w, err := r.Open(protocol.Region{Name: "r", Size: size})
	must(t, errors.Join(err, os.Truncate(folder+key, size/2)))
	defer w.Close()
	for _, err := range []error{w.Load(make([]byte, size)), w.Store(make([]byte, size))} {
		if err == nil || !strings.Contains(err.Error(), "has shrunk") {
			t.Errorf("got %v", err)
		}
	}
}
