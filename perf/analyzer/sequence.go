package analyzer

import (
	"math"
	"math/rand/v2"
	"strconv"

	"github.com/neso/neso/perf/workload"
	"github.com/neso/neso/protocol"
)

// A sequencer runs sequences one after another. Of count sequencers, the one
// at index takes every count-th ID and stream, so that no two ever share an ID.
type sequencer struct {
	*Options
	data         *workload.Data
	stringIDs    bool
	index, count uint64
	random       *rand.Rand

	begun        uint64
	id           any
	steps        []workload.Step
	sent, length int
}

// open reports whether a sequence has begun and not ended.
func (s *sequencer) open() bool { return s.sent < s.length }

func (s *sequencer) next() (*workload.Step, protocol.Sequence) {
	if !s.open() {
		s.begin()
	}
	s.sent++
	return &s.steps[(s.sent-1)%len(s.steps)], protocol.Sequence{ID: s.id, Start: s.sent == 1, End: s.sent == s.length}
}

func (s *sequencer) begin() {
	turns := (s.endID - s.firstID) / s.count
	s.id = sequenceID(s.firstID+s.index+s.begun%turns*s.count, s.stringIDs)
	s.steps = s.data.Streams[(s.index+s.begun*s.count)%uint64(len(s.data.Streams))]
	s.begun++
	if s.sent, s.length = 0, len(s.steps); s.given("sequence-length") || len(s.files()) == 0 {
		varied := float64(s.sequenceLength) * (1 + (2*s.random.Float64()-1)*s.lengthVariation/100)
		s.length = max(1, int(math.Round(varied)))
	}
}

// endNext makes the next request its sequence's last.
func (s *sequencer) endNext() { s.length = s.sent + 1 }

// abandon forgets the sequence, whose start the server refused.
func (s *sequencer) abandon() { s.length = 0 }

func sequenceID(n uint64, asString bool) any {
	if asString {
		return strconv.FormatUint(n, 10)
	}
	return n
}
