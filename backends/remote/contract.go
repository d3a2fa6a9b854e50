package remote

import (
	"cmp"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// complete fills in what clients see of the remote model. Whatever acts on
// tensors, such as reshaping, batching and state, is left to the server.
func complete(c, theirs *pb.ModelConfig) {
	theirs = proto.CloneOf(theirs)
	if len(c.Input) == 0 && len(c.Output) == 0 {
		c.Input, c.Output, c.MaxBatchSize = theirs.Input, theirs.Output, cmp.Or(c.MaxBatchSize, theirs.MaxBatchSize)
		for _, in := range c.Input {
			in.Reshape = nil
		}
		for _, out := range c.Output {
			out.Reshape, out.LabelFilename = nil, ""
		}
	}
	c.ModelTransactionPolicy = cmp.Or(c.ModelTransactionPolicy, theirs.ModelTransactionPolicy)
	for key, value := range theirs.Parameters { // clients read labels and layouts here
		if c.Parameters[key] == nil && !strings.HasPrefix(key, paramPrefix) {
			c.Parameters[key] = value
		}
	}
	switch d, s := theirs.GetDynamicBatching(), theirs.GetSequenceBatching(); {
	case c.SchedulingChoice != nil:
	case s != nil:
		c.SchedulingChoice = theirs.SchedulingChoice
	case d != nil && c.MaxBatchSize > 0:
		// Priorities and time-outs hold in our queue too, but no request waits there for a batch.
		d.PreferredBatchSize, d.MaxQueueDelayMicroseconds = []int32{1}, 0
		c.SchedulingChoice = theirs.SchedulingChoice
	}
}

// confine gives each sequence an instance to itself: one that waits for a slot on
// the server would otherwise block the very sequences that must end to free one.
func confine(s *pb.ModelSequenceBatching) {
	s.ControlInput, s.State = nil, nil
	s.StrategyChoice = &pb.ModelSequenceBatching_Oldest{Oldest: &pb.ModelSequenceBatching_StrategyOldest{MaxCandidateSequences: 1}}
}

// agree reports how theirs fails to offer what ours promises. Shapes are each server's to check.
func agree(ours, theirs *pb.ModelConfig) error {
	switch {
	case config.Decoupled(ours) != config.Decoupled(theirs):
		return errors.New("only one of them is decoupled")
	case (ours.GetSequenceBatching() == nil) != (theirs.GetSequenceBatching() == nil):
		return errors.New("only one of them has sequence_batching")
	}
	return errors.Join(offers("input", ours.Input, theirs.Input), offers("output", ours.Output, theirs.Output))
}

func offers[T config.Tensor](kind string, ours, theirs []T) error {
	for _, t := range ours {
		if config.Find(theirs, t.GetName()).GetDataType() != t.GetDataType() {
			return fmt.Errorf("the server has no %s '%s' of %v among %q", kind, t.GetName(), t.GetDataType(), config.Names(theirs))
		}
	}
	return nil
}

// Bounds on the default number of requests in flight on a server.
const (
	minInFlight = 16 // enough to hide the network, and for an ensemble, whose capacity is unknown
	maxInFlight = 256
)

// defaultInFlight is as many sequences as a server has slots for, or enough
// requests for each of its instances to run a full batch while the next one forms.
func defaultInFlight(theirs *pb.ModelConfig) int {
	instances, batch := 0, max(1, int(theirs.MaxBatchSize))
	for _, group := range theirs.InstanceGroup {
		instances += int(group.Count) * max(1, len(group.Gpus))
	}
	switch s := theirs.GetSequenceBatching(); {
	case s != nil && instances > 0:
		return min(maxInFlight, instances*cmp.Or(int(s.GetOldest().GetMaxCandidateSequences()), batch))
	case config.Decoupled(theirs): // an instance may hold any number of open requests
		return maxInFlight
	case theirs.GetDynamicBatching() == nil:
		batch = 1
	}
	return min(maxInFlight, max(minInFlight, 2*instances*batch))
}
