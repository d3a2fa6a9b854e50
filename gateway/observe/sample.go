package observe

import (
	"time"

	"github.com/neso/neso/protocol"
)

// A Sample describes one finished request.
type Sample struct {
	Request    *protocol.Request
	Start, End time.Time
	Err        error
	Rows       int
	// Queue runs from Start to the start of its batch, and Compute from there to its last response.
	Queue   time.Duration
	Compute Compute
	// Instance and Device are the Name and Device of the instance that ran it; empty if none did.
	Instance, Device string
	// Batch numbers its batch among the model's, from 1.
	Batch uint64
	// BatchRows is the size of the request's batch, in just one of that batch's samples.
	BatchRows int
	// Responses has an entry for each response of a decoupled model, up to MaxResponses.
	Responses []Response
	Cache     CacheResult
	CacheTime time.Duration // spent looking up and storing
}

// Compute splits the time that a batch spent in its backend.
type Compute struct{ Input, Infer, Output time.Duration }

// MaxResponses bounds the responses of one request that are described.
const MaxResponses = 4096

// A Response describes one response of a decoupled model.
type Response struct {
	At            time.Time
	Empty, Failed bool
}

// A CacheResult says what the response cache did for a request.
type CacheResult uint8

// The cache results.
const (
	NotCached CacheResult = iota
	CacheHit
	CacheMiss
)
