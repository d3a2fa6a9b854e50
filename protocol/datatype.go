package protocol

import "github.com/neso/neso/protocol/pb"

// A DataType is the type of a tensor's elements. It converts to and from pb.DataType.
type DataType uint8

// The data types. Elements are little-endian.
const (
	Invalid = DataType(pb.DataType_TYPE_INVALID)
	Bool    = DataType(pb.DataType_TYPE_BOOL)
	Uint8   = DataType(pb.DataType_TYPE_UINT8)
	Uint16  = DataType(pb.DataType_TYPE_UINT16)
	Uint32  = DataType(pb.DataType_TYPE_UINT32)
	Uint64  = DataType(pb.DataType_TYPE_UINT64)
	Int8    = DataType(pb.DataType_TYPE_INT8)
	Int16   = DataType(pb.DataType_TYPE_INT16)
	Int32   = DataType(pb.DataType_TYPE_INT32)
	Int64   = DataType(pb.DataType_TYPE_INT64)
	FP16    = DataType(pb.DataType_TYPE_FP16)
	FP32    = DataType(pb.DataType_TYPE_FP32)
	FP64    = DataType(pb.DataType_TYPE_FP64)
	BF16    = DataType(pb.DataType_TYPE_BF16)
	// Bytes elements are a 4-byte length followed by that many bytes.
	Bytes = DataType(pb.DataType_TYPE_STRING)
)

var dataTypes = [...]struct {
	name string
	size int
}{
	Invalid: {"INVALID", 0}, Bool: {"BOOL", 1}, Bytes: {"BYTES", 0},
	Uint8: {"UINT8", 1}, Uint16: {"UINT16", 2}, Uint32: {"UINT32", 4}, Uint64: {"UINT64", 8},
	Int8: {"INT8", 1}, Int16: {"INT16", 2}, Int32: {"INT32", 4}, Int64: {"INT64", 8},
	FP16: {"FP16", 2}, FP32: {"FP32", 4}, FP64: {"FP64", 8}, BF16: {"BF16", 2},
}

// ParseDataType returns the type with the given wire name, or Invalid.
func ParseDataType(name string) DataType {
	for t := range dataTypes {
		if dataTypes[t].name == name {
			return DataType(t)
		}
	}
	return Invalid
}

// Valid reports whether t is a type that a tensor can have.
func (t DataType) Valid() bool { return t != Invalid && int(t) < len(dataTypes) }

// String returns the type's name on the wire, such as "FP32".
func (t DataType) String() string {
	if !t.Valid() {
		t = Invalid
	}
	return dataTypes[t].name
}

// Size returns the bytes in one element, or 0 for Bytes.
func (t DataType) Size() int {
	if !t.Valid() {
		return 0
	}
	return dataTypes[t].size
}
