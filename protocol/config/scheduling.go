package config

import (
	"fmt"
	"maps"
	"slices"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/pb"
)

func (p *problems) preferredSizes(c *pb.ModelConfig, field string, sizes []int32) {
	for _, size := range sizes {
		if size < 1 || size > c.MaxBatchSize {
			p.add(field+".preferred_batch_size", "%d is not between 1 and max_batch_size, %d", size, c.MaxBatchSize)
		}
	}
}

func (p *problems) dynamicBatching(c *pb.ModelConfig, d *pb.ModelDynamicBatching) {
	p.preferredSizes(c, "dynamic_batching", d.PreferredBatchSize)
	delays := func(q *pb.ModelQueuePolicy) bool {
		return q.GetDefaultTimeoutMicroseconds() > 0 && q.GetTimeoutAction() == pb.ModelQueuePolicy_DELAY
	}
	policies := append(slices.Collect(maps.Values(d.PriorityQueuePolicy)), d.DefaultQueuePolicy)
	if d.PreserveOrdering && (d.PriorityLevels > 1 || slices.ContainsFunc(policies, delays)) {
		p.add("dynamic_batching.preserve_ordering", "cannot be combined with several priority levels or the DELAY action; remove one or the other")
	}
	if d.PriorityLevels == 0 {
		return
	}
	if d.DefaultPriorityLevel < 1 || d.DefaultPriorityLevel > d.PriorityLevels {
		p.add("dynamic_batching.default_priority_level", "%d is not between 1 and priority_levels, %d", d.DefaultPriorityLevel, d.PriorityLevels)
	}
	for _, level := range slices.Sorted(maps.Keys(d.PriorityQueuePolicy)) {
		if level < 1 || level > d.PriorityLevels {
			p.add("dynamic_batching.priority_queue_policy", "level %d is not between 1 and priority_levels, %d", level, d.PriorityLevels)
		}
	}
}

func (p *problems) sequenceBatching(c *pb.ModelConfig, s *pb.ModelSequenceBatching) {
	p.preferredSizes(c, "sequence_batching.oldest", s.GetOldest().GetPreferredBatchSize())
	if use := s.GetDirect().GetMinimumSlotUtilization(); use < 0 || use > 1 {
		p.add("sequence_batching.direct.minimum_slot_utilization", "must be between 0 and 1, got %v", use)
	}
	taken := map[string]bool{}
	claim := func(field, name string) {
		if name == "" || taken[name] {
			p.add(field, "needs a name that no other control or state has, got '%s'", name)
		}
		taken[name] = true
	}
	kinds := map[pb.ModelSequenceBatching_Control_Kind]bool{}
	for i, in := range s.ControlInput {
		field := fmt.Sprintf("sequence_batching.control_input[%d]", i)
		claim(field+".name", in.Name)
		for j, control := range in.Control {
			field := fmt.Sprintf("%s.control[%d]", field, j)
			if kinds[control.Kind] {
				p.add(field+".kind", "%v is given twice; remove one", control.Kind)
			}
			kinds[control.Kind] = true
			p.control(field, control)
		}
	}
	for i, state := range s.State {
		field := fmt.Sprintf("sequence_batching.state[%d]", i)
		claim(field+".input_name", state.InputName)
		p.state(field, state)
	}
}

var sequenceIDTypes = []pb.DataType{pb.DataType_TYPE_UINT64, pb.DataType_TYPE_INT64, pb.DataType_TYPE_UINT32, pb.DataType_TYPE_INT32, pb.DataType_TYPE_STRING}

func (p *problems) control(field string, control *pb.ModelSequenceBatching_Control) {
	lengths := []int{len(control.Int32FalseTrue), len(control.Fp32FalseTrue), len(control.BoolFalseTrue)}
	slices.Sort(lengths)
	switch isID := control.Kind == pb.ModelSequenceBatching_Control_CONTROL_SEQUENCE_CORRID; {
	case isID && (!slices.Contains(sequenceIDTypes, control.DataType) || lengths[2] > 0):
		p.add(field, "%v takes only a data_type, one of %v", control.Kind, sequenceIDTypes)
	case !isID && !slices.Equal(lengths, []int{0, 0, 2}):
		p.add(field, "%v needs one pair of values, such as int32_false_true: [0, 1]", control.Kind)
	}
}

func (p *problems) state(field string, state *pb.ModelSequenceBatching_State) {
	if state.OutputName == "" || !protocol.DataType(state.DataType).Valid() {
		p.add(field, "needs an output_name and a data_type")
	}
	if len(state.InitialState) > 1 {
		p.add(field+".initial_state[1]", "a state has at most one initial_state; remove the others")
	}
	for i, initial := range state.InitialState {
		switch field := fmt.Sprintf("%s.initial_state[%d]", field, i); {
		case initial.DataType != state.DataType:
			p.add(field+".data_type", "must be the state's, %v; got %v", state.DataType, initial.DataType)
		case slices.ContainsFunc(initial.Dims, isFree) || !protocol.Shape(initial.Dims).Matches(state.Dims):
			p.add(field+".dims", "must be fixed sizes that fit the state's dims, %v; got %v", protocol.Shape(state.Dims), protocol.Shape(initial.Dims))
		case initial.StateData == nil:
			p.add(field, "needs zero_data: true or a data_file")
		}
	}
}
