package httpbody

import (
	"bytes"
	"math"
	"strconv"
)

var powersOfTen = [...]float64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19}

// parseFloat32 gives what rounding strconv's result would. A plain decimal, which
// nearly every element is, takes a third of the time.
func parseFloat32(word string) (float32, bool) {
	if f, ok := plainDecimal(word); ok {
		// f is within two of its last places, which matters only next to the midpoint of two float32s.
		const dropped = 1 << 29
		if low := math.Float64bits(f) % dropped; low < dropped/2-4 || low > dropped/2+4 {
			return float32(f), true
		}
	}
	f, ok := parseFloat64(word)
	return float32(f), ok
}

func parseFloat64(word string) (float64, bool) {
	f, err := strconv.ParseFloat(word, 64)
	return f, err == nil
}

// plainDecimal approximates a number of at most 19 digits with no exponent.
func plainDecimal(word string) (f float64, ok bool) {
	digits, sign := word, 1.0
	if digits != "" && digits[0] == '-' {
		digits, sign = digits[1:], -1
	}
	if digits == "" || digits == "." || len(digits) > 20 {
		return 0, false
	}
	mantissa, point := uint64(0), -1
	for i := range len(digits) {
		if digit := digits[i] - '0'; digit <= 9 {
			mantissa = 10*mantissa + uint64(digit)
		} else if digits[i] != '.' || point >= 0 {
			return 0, false
		} else {
			point = i
		}
	}
	if point < 0 {
		return sign * float64(mantissa), len(digits) < 20
	}
	return sign * float64(mantissa) / powersOfTen[len(digits)-1-point], true
}

// appendFloat writes the shortest text that reads back as f, and as a float.
func appendFloat(b []byte, f float64, bitSize int) []byte {
	switch abs := math.Abs(f); {
	case math.IsNaN(f):
		return append(b, "NaN"...)
	case math.IsInf(f, 1):
		return append(b, "Infinity"...)
	case math.IsInf(f, -1):
		return append(b, "-Infinity"...)
	case abs != 0 && (abs < 1e-6 || abs >= 1e21):
		return strconv.AppendFloat(b, f, 'e', -1, bitSize)
	}
	start := len(b)
	if b = strconv.AppendFloat(b, f, 'f', -1, bitSize); bytes.IndexByte(b[start:], '.') < 0 {
		b = append(b, ".0"...)
	}
	return b
}

// appendFloat32 gives what appendFloat would, in about half the time for the usual magnitudes.
func appendFloat32(b []byte, f float32) []byte {
	const fractionBits = 23
	bits := math.Float32bits(f)
	places := 127 + fractionBits - int(bits>>fractionBits&0xff)   // binary ones, after the point
	if places < 1 || places > 39 || bits%(1<<fractionBits) == 0 { // a power of two has unequal gaps on its two sides
		return appendFloat(b, float64(f), 32)
	}
	// With this many decimals, f's neighbours are 1 to 10 units away. At 12 or fewer, the products are exact.
	decimals := places*1233>>12 + 1 // log10(2) is about 1233/4096
	scaled := math.Abs(float64(f)) * powersOfTen[decimals]
	reach := powersOfTen[decimals] / float64(int64(2)<<places)
	units := uint32(math.RoundToEven(scaled))
	if tens := uint32(scaled+reach) / 10 * 10; float64(tens) > scaled-reach {
		units = tens
	}
	digits := [14]byte{'0', '0', '0', '0'}
	for i := len(digits) - 2; i >= 4; i, units = i-2, units/100 {
		*(*[2]byte)(digits[i:]) = digitPairs[units%100]
	}
	point := len(digits) - decimals
	start, end := min(4, point-1), len(digits)
	for start < point-1 && digits[start] == '0' {
		start++
	}
	for end > point+1 && digits[end-1] == '0' {
		end--
	}
	if f < 0 {
		b = append(b, '-')
	}
	return append(append(append(b, digits[start:point]...), '.'), digits[point:end]...)
}

var digitPairs = func() (pairs [100][2]byte) {
	for n := range pairs {
		pairs[n] = [2]byte{'0' + byte(n/10), '0' + byte(n%10)}
	}
	return pairs
}()
