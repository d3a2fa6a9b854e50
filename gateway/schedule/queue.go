package schedule

import (
	"cmp"
	"slices"
	"time"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

// Bounds on one model's queue, whatever its config says.
const (
	maxQueued      = 1 << 16
	maxQueuedBytes = 4 << 30
)

// overfull reports whether one more request is too many, given the bytes with it included.
func overfull(waiting, bytes int) bool {
	return waiting >= maxQueued || (waiting > 0 && bytes > maxQueuedBytes)
}

func errOverfull(waiting, bytes int) error {
	return protocol.Unavailable.Errorf("Exceeds maximum queue size: %d requests of %d bytes in all are waiting", waiting, bytes)
}

// A queue holds jobs in the order in which they are to run. It needs its owner's lock.
type queue struct {
	config *pb.ModelDynamicBatching // may be nil
	lanes  []*lane                  // in running order
	length int
	rows   int
	bytes  int
}

// A lane is the jobs of one priority, oldest first. Those that timed out under DELAY have a lane behind it.
type lane struct {
	level      uint64
	delayed    bool
	head, tail *Job
	length     int
}

func (q *queue) level(j *Job) uint64 {
	if j.Priority == 0 || j.Priority > q.config.GetPriorityLevels() {
		return q.config.GetDefaultPriorityLevel()
	}
	return j.Priority
}

func (q *queue) policy(j *Job) *pb.ModelQueuePolicy {
	return cmp.Or(q.config.GetPriorityQueuePolicy()[q.level(j)], q.config.GetDefaultQueuePolicy())
}

// timeout returns how long j may wait, or 0. A request can only shorten its policy's time.
func (q *queue) timeout(j *Job) time.Duration {
	policy := q.policy(j)
	limit := protocol.Microseconds(policy.GetDefaultTimeoutMicroseconds())
	if policy.GetAllowTimeoutOverride() && j.Timeout > 0 && (limit == 0 || j.Timeout < limit) {
		return j.Timeout
	}
	return limit
}

// admit queues j, unless that would pass a bound.
func (q *queue) admit(j *Job) error {
	level, limit := q.level(j), int(q.policy(j).GetMaxQueueSize())
	j.bytes = protocol.DataSize(j.Inputs)
	if overfull(q.length, q.bytes+j.bytes) {
		return errOverfull(q.length, q.bytes)
	}
	if limit > 0 {
		waiting := 0
		for _, l := range q.lanes {
			if l.level == level {
				waiting += l.length
			}
		}
		if waiting >= limit {
			return protocol.Unavailable.Errorf("Exceeds maximum queue size")
		}
	}
	q.push(j, false)
	return nil
}

func (q *queue) push(j *Job, delayed bool) {
	level := q.level(j)
	i := slices.IndexFunc(q.lanes, func(l *lane) bool { return l.level > level || (l.level == level && (l.delayed || !delayed)) })
	if i < 0 {
		i = len(q.lanes)
	}
	if i == len(q.lanes) || q.lanes[i].level != level || q.lanes[i].delayed != delayed {
		q.lanes = slices.Insert(q.lanes, i, &lane{level: level, delayed: delayed})
	}
	l := q.lanes[i]
	if j.lane, j.prev = l, l.tail; l.tail == nil {
		l.head = j
	} else {
		l.tail.next = j
	}
	l.tail = j
	l.length++
	q.length++
	q.rows += j.Rows
	q.bytes += j.bytes
}

func (q *queue) remove(j *Job) {
	l := j.lane
	if j.prev == nil {
		l.head = j.next
	} else {
		j.prev.next = j.next
	}
	if j.next == nil {
		l.tail = j.prev
	} else {
		j.next.prev = j.prev
	}
	j.lane, j.prev, j.next = nil, nil, nil
	q.length--
	q.rows -= j.Rows
	q.bytes -= j.bytes
	if l.length--; l.length == 0 && len(q.lanes) > 1 {
		q.lanes = slices.DeleteFunc(q.lanes, func(other *lane) bool { return other.length == 0 })
	}
}

// after returns the job that follows j or, for nil, the first.
func (q *queue) after(j *Job) *Job {
	lanes := q.lanes
	if j != nil {
		if j.next != nil {
			return j.next
		}
		lanes = lanes[slices.Index(lanes, j.lane)+1:]
	}
	for _, l := range lanes {
		if l.head != nil {
			return l.head
		}
	}
	return nil
}
