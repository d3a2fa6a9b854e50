package openvino

import (
	"fmt"
	"runtime"
	"sync"

	"github.com/neso/neso/protocol"
)

const (
	// worthCompiling is how many runs with one shape earn it a program.
	worthCompiling = 8
	// staleAfter is how many runs a program must sit out before it gives way, so
	// that traffic with more shapes than the cache holds does not compile forever.
	staleAfter = 2000
	// maxCounted bounds the shapes whose runs are being counted.
	maxCounted = 64
)

// A specializer compiles programs for input shapes that repeat, which run
// faster than the one for free shapes. It compiles one at a time, in the background.
type specializer struct {
	capacity int
	compile  func([]protocol.Shape) (*program, error)

	mu        sync.Mutex
	runs      int
	counts    map[string]int
	programs  map[string]*specialized
	compiling bool
}

type specialized struct {
	*program // nil if it could not be compiled
	lastRun  int
}

// programFor returns the program for these input shapes, or nil if there is none yet.
func (s *specializer) programFor(shapes []protocol.Shape) *program {
	if s.capacity == 0 {
		return nil
	}
	key := fmt.Sprint(shapes)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.runs++
	if found := s.programs[key]; found != nil {
		found.lastRun = s.runs
		return found.program
	}
	if s.counts == nil || len(s.counts) >= maxCounted {
		s.counts = map[string]int{}
	}
	if s.counts[key]++; s.counts[key] >= worthCompiling && !s.compiling && s.makeRoom() {
		s.compiling = true
		go s.add(key, shapes)
	}
	return nil
}

func (s *specializer) makeRoom() bool {
	for key, p := range s.programs {
		if len(s.programs) >= s.capacity && s.runs-p.lastRun > staleAfter {
			delete(s.programs, key)
		}
	}
	return len(s.programs) < s.capacity
}

func (s *specializer) add(key string, shapes []protocol.Shape) {
	runtime.GC()              // frees the program that gave way
	p, _ := s.compile(shapes) // on failure, the general program keeps serving this shape
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.programs == nil {
		s.programs = map[string]*specialized{}
	}
	s.programs[key] = &specialized{p, s.runs}
	s.compiling = false
	delete(s.counts, key)
}
