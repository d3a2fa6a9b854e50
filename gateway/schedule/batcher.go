package schedule

import (
	"slices"
	"time"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// A batcher decides how many jobs from the front of a queue run together.
type batcher struct {
	maxRows   int // 0 runs each job alone
	preferred []int32
	delay     time.Duration
	inputs    []*pb.ModelInput
}

func newBatcher(c *pb.ModelConfig, d *pb.ModelDynamicBatching) batcher {
	if d == nil || c.MaxBatchSize == 0 {
		return batcher{}
	}
	return batcher{int(c.MaxBatchSize), d.PreferredBatchSize, protocol.Microseconds(d.MaxQueueDelayMicroseconds), c.Input}
}

// plan returns the number of jobs in the next batch and their rows or, if there is no batch
// yet, how long to wait for more; all are 0 for an empty queue. It sheds cancelled jobs as it goes.
func (b *batcher) plan(q *queue, now time.Time) (count, rows int, wait time.Duration) {
	var (
		first, last              *Job
		preferred, preferredRows int
		oldest                   = now
		full                     bool
	)
	for j := q.after(nil); j != nil && !full; j = q.after(last) {
		if err := j.Ctx.Err(); err != nil {
			q.remove(j)
			j.fail(err)
			continue
		}
		if first == nil {
			first = j
		} else if full = rows+j.Rows > b.maxRows || !b.compatible(first, j); full {
			break
		}
		last, rows, count = j, rows+j.Rows, count+1
		if slices.Contains(b.preferred, int32(rows)) {
			preferred, preferredRows = count, rows
		}
		if j.Sample.Start.Before(oldest) {
			oldest = j.Sample.Start
		}
		full = rows >= b.maxRows
	}
	wait = b.delay - now.Sub(oldest)
	overdue := b.delay > 0 && wait <= 0
	switch {
	case preferred > 0 && !overdue:
		return preferred, preferredRows, 0
	case count == 0 || full || wait <= 0 || (len(b.preferred) > 0 && rows >= int(slices.Max(b.preferred))):
		return count, rows, 0
	}
	return 0, 0, wait
}

// compatible reports whether two jobs have the same inputs, with the same shapes unless they may be ragged.
func (b *batcher) compatible(x, y *Job) bool {
	if len(x.Inputs) != len(y.Inputs) {
		return false
	}
	for i := range x.Inputs {
		t := &x.Inputs[i]
		other := protocol.Find(y.Inputs, t.Name)
		if other == nil || (!slices.Equal(t.Shape[1:], other.Shape[1:]) && !config.Find(b.inputs, t.Name).GetAllowRaggedBatch()) {
			return false
		}
	}
	return true
}
