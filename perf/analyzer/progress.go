package analyzer

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"golang.org/x/term"

	"github.com/neso/neso/perf/load"
)

// progress is a line that is redrawn in place. It never ticks unless it is on a terminal.
type progress struct {
	out   io.Writer
	tick  <-chan time.Time
	width int
}

func newProgress(out io.Writer) progress {
	if file, ok := out.(*os.File); ok {
		if width, _, err := term.GetSize(int(file.Fd())); err == nil {
			return progress{out, time.Tick(200 * time.Millisecond), max(width, 40) - 1}
		}
	}
	return progress{}
}

func (p progress) show(line string) { fmt.Fprintf(p.out, "\r%.*s\x1b[K", p.width, line) }

func (p progress) clear() {
	if p.tick != nil {
		p.show("")
	}
}

func (o *Options) describeProgress(plan load.Plan, trial, count int, elapsed time.Duration) string {
	stage, done := fmt.Sprintf("window %d of at most %d", trial, o.maxTrials), elapsed.Seconds()*1000/1.2/float64(o.windowMillis)
	if plan.Requests > 0 {
		stage, done = fmt.Sprintf("%d of %d requests", count, plan.Requests), float64(count)/float64(plan.Requests)
	} else if o.countWindows {
		done = float64(count) / float64(o.windowCount)
	}
	filled := int(20 * min(done, 1))
	return fmt.Sprintf("  %s%s %s, %.1f infer/sec", strings.Repeat("█", filled), strings.Repeat("░", 20-filled), stage, float64(count*o.inputs.Batch)/elapsed.Seconds())
}
