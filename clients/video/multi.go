package video

import (
	"context"
	"os"
	"sync"
)

// maxOpenFiles bounds the decoders and encoders that run at once. Live sources cannot wait their turn.
const maxOpenFiles = 16

// An Outcome is how one of several jobs ended.
type Outcome struct {
	Job
	Summary Summary
	Err     error
}

// Videos annotates videos at once, with an equal share of the server each. One that fails does not stop the others.
func (r Run) Videos(ctx context.Context, jobs []Job) []Outcome {
	var group sync.WaitGroup
	outcomes, files := make([]Outcome, len(jobs)), make(chan struct{}, maxOpenFiles)
	for i, job := range jobs {
		group.Go(func() {
			if info, err := os.Stat(job.Input); err == nil && info.Mode().IsRegular() {
				files <- struct{}{}
				defer func() { <-files }()
			}
			o := &outcomes[i]
			if o.Job, o.Err = job, ctx.Err(); o.Err == nil {
				o.Summary, o.Err = r.Video(ctx, job)
			}
		})
	}
	group.Wait()
	return outcomes
}
