package analyzer

import (
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/neso/neso/internal/textfile"
)

func readIntervals(path string) ([]time.Duration, error) {
	text, err := textfile.Read(path)
	if err != nil {
		return nil, err
	}
	return parseIntervals(path, string(text))
}

// parseIntervals reads microseconds, one number a line.
func parseIntervals(path, text string) (gaps []time.Duration, err error) {
	for i, line := range strings.Split(text, "\n") {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		micros, err := strconv.ParseFloat(line, 64)
		if err != nil || !(micros >= 0 && micros <= 864e8) {
			return nil, fmt.Errorf("%s, line %d: %.40q is not a number of microseconds, from 0 to a day", path, i+1, line)
		}
		gaps = append(gaps, time.Duration(micros*1000))
	}
	if totalSeconds(gaps) == 0 {
		return nil, fmt.Errorf("%s has no interval above 0", path)
	}
	return gaps, nil
}

func totalSeconds(gaps []time.Duration) (total float64) {
	for _, gap := range gaps {
		total += gap.Seconds()
	}
	return total
}
