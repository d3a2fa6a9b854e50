// Package httpbody reads and writes the bodies of inference requests and
// responses: JSON, optionally followed by tensors' raw bytes.
package httpbody

import (
	"bytes"
	"errors"
	"io"
	"strconv"

	"github.com/neso/neso/protocol"
	"github.com/neso/neso/protocol/slab"
)

// LengthHeader is the HTTP header that gives the length of the JSON when raw bytes follow it.
const LengthHeader = "Inference-Header-Content-Length"

// A Source is a body to decode.
type Source struct {
	JSON []byte // not kept after decoding
	// Rest supplies the RestSize bytes that follow the JSON.
	Rest     io.Reader
	RestSize int
	// Pool holds the tensors; each is read straight into a buffer of its own.
	Pool *slab.Pool
}

// DecodeRequest fills in req, whose inputs the caller releases even after an error.
func DecodeRequest(src Source, req *protocol.Request) error {
	d := decoder{Source: src, scanner: scanner{text: trimBOM(src.JSON)}}
	d.object(func(key []byte) {
		switch string(key) {
		case "id":
			req.ID = d.string()
		case "parameters":
			d.params(req.SetParam)
		case "inputs":
			d.tensors(&req.Inputs)
		case "outputs":
			d.array(func() {
				req.Outputs = append(req.Outputs, d.output())
				d.checkCount(len(req.Outputs))
			})
		default:
			d.skip()
		}
	})
	return d.finish()
}

// DecodeResponse fills in resp, whose outputs the caller releases even after an error.
func DecodeResponse(src Source, resp *protocol.Response) error {
	d := decoder{Source: src, scanner: scanner{text: src.JSON}, response: true}
	d.object(func(key []byte) {
		switch string(key) {
		case "id":
			resp.ID = d.string()
		case "model_name":
			resp.Model = d.string()
		case "model_version":
			resp.Version = d.string()
		case "parameters":
			d.object(func(key []byte) {
				if c := d.peek(); c == '{' || c == '[' || c == 'n' { // other servers send these
					d.skip()
				} else {
					d.fail(resp.SetParam(string(key), d.scalar()))
				}
			})
		case "outputs":
			d.tensors(&resp.Outputs)
		default:
			d.skip()
		}
	})
	return d.finish()
}

func trimBOM(text []byte) []byte { return bytes.TrimPrefix(text, []byte("\uFEFF")) }

type decoder struct {
	Source
	scanner
	response bool
}

func (d *decoder) finish() error {
	if d.end() == nil && d.RestSize > 0 {
		return protocol.InvalidArgument.Errorf("unexpected %d bytes of binary data after the last tensor", d.RestSize)
	}
	return d.err
}

func (d *decoder) checkCount(n int) {
	if n > protocol.MaxTensors {
		d.fail(protocol.ErrTooManyTensors)
	}
}

func (d *decoder) output() (out protocol.Output) {
	d.object(func(key []byte) {
		switch string(key) {
		case "name":
			out.Name = d.string()
		case "parameters":
			d.params(out.SetParam)
		default:
			d.skip()
		}
	})
	return out
}

func (d *decoder) tensors(list *[]protocol.Tensor) {
	d.array(func() {
		*list = append(*list, protocol.Tensor{})
		d.checkCount(len(*list))
		d.tensor(&(*list)[len(*list)-1])
	})
}

func (d *decoder) tensor(t *protocol.Tensor) {
	var (
		typeName   []byte
		sources    int // of data, binary data and shared memory
		lateData   int // where "data" starts, if it came before its type or shape
		binarySize = int64(-1)
	)
	d.object(func(key []byte) {
		switch string(key) {
		case "name":
			t.Name = d.string()
		case "datatype":
			typeName = d.bytes()
			t.Type = protocol.ParseDataType(string(typeName))
		case "shape":
			t.Shape = d.shape()
		case "parameters":
			d.tensorParams(t, &binarySize)
		case "data":
			if sources++; sources == 1 && t.Name != "" && t.Type.Valid() && t.Shape != nil {
				d.elements(t, d.Pool)
			} else {
				lateData = d.pos
				d.skip()
			}
		default:
			d.skip()
		}
	})
	if binarySize >= 0 {
		sources++
	}
	if t.Region != nil {
		sources++
	}
	switch {
	case d.err != nil:
	case t.Name == "":
		d.fail(protocol.Internal.Errorf("a tensor has no 'name'"))
	case typeName == nil || t.Shape == nil:
		d.fail(protocol.Internal.Errorf("tensor '%s' needs both a 'datatype' and a 'shape'", t.Name))
	case !t.Type.Valid():
		d.fail(protocol.ErrDataType(t.Name, typeName))
	case sources == 0 && d.response:
		t.Region = &protocol.Region{} // it went to shared memory, and the request says where
	case sources != 1:
		d.fail(protocol.InvalidArgument.Errorf("tensor '%s' must have exactly one of 'data', 'binary_data_size' and 'shared_memory_region'", t.Name))
	case binarySize >= 0:
		d.fail(d.blob(t, binarySize))
	case lateData > 0:
		data := scanner{text: d.text, pos: lateData}
		data.elements(t, d.Pool)
		d.fail(data.err)
	}
}

func (d *decoder) tensorParams(t *protocol.Tensor, binarySize *int64) {
	d.object(func(key []byte) {
		switch {
		case string(key) == "binary_data_size":
			var err error
			if *binarySize, err = strconv.ParseInt(d.word(), 10, 64); err != nil || *binarySize < 0 {
				d.fail(protocol.InvalidArgument.Errorf("'binary_data_size' of '%s' must be a count of bytes", t.Name))
			}
		case bytes.HasPrefix(key, []byte("shared_memory_")):
			d.fail(protocol.SetRegionParam(&t.Region, string(key), d.scalar()))
		default:
			d.skip()
		}
	})
}

func (d *decoder) shape() protocol.Shape {
	shape := make(protocol.Shape, 0, 4)
	d.array(func() {
		word := d.word()
		dim, err := strconv.ParseInt(word, 10, 64)
		switch shape = append(shape, dim); {
		case err != nil || dim < 0:
			d.fail(protocol.Internal.Errorf("a 'shape' holds %.40s where a size of 0 or more was expected", word))
		case len(shape) > protocol.MaxRank:
			d.fail(protocol.ErrRank)
		}
	})
	return shape
}

func (d *decoder) blob(t *protocol.Tensor, size int64) (err error) {
	if size > int64(d.RestSize) {
		return protocol.InvalidArgument.Errorf("unexpected size for '%s': 'binary_data_size' is %d, but %d bytes are left after the JSON, whose length the %s header gives",
			t.Name, size, d.RestSize, LengthHeader)
	}
	d.RestSize -= int(size)
	t.Buffer, err = Read(d.Rest, int(size), d.Pool)
	return err
}

// Read reads exactly size bytes of a body into a buffer from pool.
func Read(r io.Reader, size int, pool *slab.Pool) (slab.Buffer, error) {
	buf, err := pool.Get(size)
	if err != nil {
		return buf, err
	}
	if _, err = io.ReadFull(r, buf.Data); err != nil {
		if errors.Is(err, io.EOF) {
			err = io.ErrUnexpectedEOF
		}
		buf.Release()
		return buf, protocol.InvalidArgument.Errorf("read the body: %w", err)
	}
	return buf, nil
}
