//go:build race

package slab

import "bytes"

var poisonPage = bytes.Repeat([]byte{0xDB}, 4096)

// poison spoils a freed slab, so that a use after release fails a test:
// the race detector does not watch mapped memory.
func poison(mem []byte) {
	for len(mem) > 0 {
		mem = mem[copy(mem, poisonPage):]
	}
}
