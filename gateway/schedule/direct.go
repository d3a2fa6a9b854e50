package schedule

import (
	"time"

	"github.com/neso/neso/protocol"
)

// Direct runs each job at once, for a model whose parts have queues of their own.
type Direct struct{ protocol.Inferer }

// Run implements Scheduler.
func (d Direct) Run(j *Job, emit func(*protocol.Response) error) error {
	err := d.Infer(j.Ctx, j.Request, emit)
	if err == nil {
		j.Sample.Compute.Infer, j.Sample.BatchRows = time.Since(j.Sample.Start), j.Rows
	}
	return err
}

// Pending implements Scheduler.
func (Direct) Pending() int { return 0 }
