package httpbody

import (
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
