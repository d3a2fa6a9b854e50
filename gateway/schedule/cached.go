package schedule

import (
	"time"

	"github.com/neso/neso/gateway/cache"
	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/protocol"
)

// Cached answers repeated requests from a cache, and passes the others on.
type Cached struct {
	Scheduler
	Shelf *cache.Shelf
}

// Run implements Scheduler.
func (c Cached) Run(j *Job, emit func(*protocol.Response) error) error {
	if j.Sequence.ID != nil { // an ensemble's steps may hold state
		return c.Scheduler.Run(j, emit)
	}
	key := c.Shelf.Key(j.Request)
	hit := c.Shelf.Get(key)
	j.Sample.Cache, j.Sample.CacheTime = observe.CacheMiss, time.Since(j.Sample.Start)
	if hit != nil {
		if j.Sample.Cache = observe.CacheHit; j.Queued != nil {
			j.Queued()
		}
		return emit(hit)
	}
	return c.Scheduler.Run(j, func(resp *protocol.Response) error {
		start := time.Now()
		c.Shelf.Put(key, resp)
		j.Sample.CacheTime += time.Since(start)
		return emit(resp)
	})
}
