package device

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
)

// maxCPUs is the size of the masks that workers are pinned with.
const maxCPUs = 1024

// ParseCPUs reads a list such as "0-3,8", and returns its cores in order.
func ParseCPUs(list string) ([]int, error) {
	var in [maxCPUs]bool
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(strings.TrimSpace(from))
		last, lastErr := strconv.Atoi(strings.TrimSpace(to))
		if firstErr != nil || lastErr != nil || first > last || last >= maxCPUs {
			return nil, fmt.Errorf("expected a list of cores below %d, such as 0-3,8; got %q", maxCPUs, list)
		}
		for cpu := first; cpu <= last; cpu++ {
			in[cpu] = true
		}
	}
	return listCPUs(func(cpu int) bool { return in[cpu] }), nil
}

// FormatCPUs is the reverse of ParseCPUs.
func FormatCPUs(cpus []int) string {
	var items []string
	for len(cpus) > 0 {
		n := 1
		for n < len(cpus) && cpus[n] == cpus[0]+n {
			n++
		}
		item := strconv.Itoa(cpus[0])
		if n > 1 {
			item += "-" + strconv.Itoa(cpus[n-1])
		}
		items, cpus = append(items, item), cpus[n:]
	}
	return strings.Join(items, ",")
}

func listCPUs(has func(int) bool) (cpus []int) {
	for cpu := range maxCPUs {
		if has(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

func intersect(a, b []int) []int {
	return slices.DeleteFunc(slices.Clone(a), func(cpu int) bool {
		_, found := slices.BinarySearch(b, cpu)
		return !found
	})
}

func union(sets [][]int) []int {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(sets...))))
}
