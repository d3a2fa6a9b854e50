package pb

import (
	"encoding/json"

	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"
)

// JSON encodes m in Triton's dialect: protojson with the .proto's field names
// and its defaults written out, except that 64-bit integers are numbers.
// protojson reads it back.
func JSON(m proto.Message) ([]byte, error) { return json.Marshal(Plain(m)) }

// Plain returns m as maps, slices and scalars that encode to the same JSON.
func Plain(m proto.Message) map[string]any {
	message, object := m.ProtoReflect(), map[string]any{}
	fields := message.Descriptor().Fields()
	for i := range fields.Len() {
		if f := fields.Get(i); message.Has(f) || !f.HasPresence() {
			object[string(f.Name())] = plainField(f, message.Get(f))
		}
	}
	return object
}

func plainField(f protoreflect.FieldDescriptor, v protoreflect.Value) any {
	switch {
	case f.IsMap():
		object := map[string]any{}
		for key, value := range v.Map().Range {
			object[key.String()] = plainValue(f.MapValue(), value)
		}
		return object
	case f.IsList():
		list := make([]any, v.List().Len())
		for i := range list {
			list[i] = plainValue(f, v.List().Get(i))
		}
		return list
	}
	return plainValue(f, v)
}

func plainValue(f protoreflect.FieldDescriptor, v protoreflect.Value) any {
	if f.Message() != nil {
		return Plain(v.Message().Interface())
	}
	if f.Enum() != nil {
		if named := f.Enum().Values().ByNumber(v.Enum()); named != nil {
			return named.Name()
		}
	}
	return v.Interface()
}
