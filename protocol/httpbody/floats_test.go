package httpbody

import (
	"bytes"
	"flag"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
)

func TestFloat32sParseAsTheLibraryParsesThem(t *testing.T) {
	words := []string{"", "-", ".", "-0", "-0.0", "1.", ".5", "1.2.3", "1-2", "NaN", "-Infinity", "1e3", "16777217", "99999999999999999999", "9999999999999999999.", "0.0000000000000000001"}
	rng := rand.New(rand.NewPCG(1, 1))
	for range 20000 {
		f := float32(rng.NormFloat64() * math.Pow(10, float64(rng.IntN(12)-4)))
		midpoint := (float64(f) + float64(math.Nextafter32(f, 0))) / 2
		words = append(words, strconv.FormatFloat(float64(f), 'f', -1, 32), strconv.FormatFloat(float64(f), 'f', -1, 64), strconv.FormatFloat(midpoint, 'f', 8+rng.IntN(11), 64))
	}
	for _, word := range words {
		want, wantOK := parseFloat64(word)
		if got, ok := parseFloat32(word); ok != wantOK || (ok && math.Float32bits(got) != math.Float32bits(float32(want))) {
			t.Fatalf("%q: got %v, %v; want %v, %v", word, got, ok, float32(want), wantOK)
		}
	}
}

var floatStride = flag.Uint64("float-stride", 20011, "compare every so many float32s with the library; 1 takes minutes")

func TestFloat32sPrintAsTheLibraryPrintsThem(t *testing.T) {
	var got, want []byte
	check := func(f float32) {
		if got, want = appendFloat32(got[:0], f), appendFloat(want[:0], float64(f), 32); !bytes.Equal(got, want) {
			t.Fatalf("got %s, want %s", got, want)
		}
	}
	for bits := uint64(0); bits < 1<<32; bits += *floatStride {
		check(math.Float32frombits(uint32(bits)))
	}
	for n := range 20000 { // short decimals, and ties
		check(float32(n) / 100)
		check(float32(n) / 2048)
	}
}
