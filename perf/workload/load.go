package workload

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/neso/neso/internal/textfile"
	"github.com/neso/neso/protocol"
)

// Load reads requests from one or more JSON files, or folders that have a file for each input.
func Load(m *Model, o Options, paths ...string) (*Data, error) {
	inputs, err := o.inputs(m)
	if err != nil {
		return nil, err
	}
	r := &reader{Options: o, inputs: inputs, outputs: m.Outputs, ignored: map[string]bool{}}
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return nil, err
		}
		var text []byte
		if info.IsDir() {
			err = r.folder(path)
		} else if text, err = textfile.Read(path); err == nil {
			err = r.json(path, text)
		}
		if err != nil {
			return nil, err
		}
	}
	return r.finish(m)
}

// A reader collects the steps of several files.
type reader struct {
	Options
	inputs, outputs []Port
	loose           []Step // those in no stream, which together make one
	streams         [][]Step
	ignored         map[string]bool
}

func (r *reader) finish(m *Model) (*Data, error) {
	if r.loose != nil {
		r.streams = append(r.streams, r.loose)
	}
	return assemble(m, r.Options, r.streams)
}

// folder reads one step. A file named after an output is its validation data.
func (r *reader) folder(dir string) error {
	step := Step{origin: dir}
	for _, side := range []struct {
		ports []Port
		into  *[]protocol.Tensor
	}{{r.inputs, &step.Request.Inputs}, {flat(r.outputs), &step.Expected}} {
		for _, port := range side.ports {
			if !filepath.IsLocal(port.Name) {
				return fmt.Errorf("the model's tensor %q cannot be a file in %s", port.Name, dir)
			}
			t, err := readTensor(filepath.Join(dir, port.Name), port)
			if errors.Is(err, fs.ErrNotExist) && port.Optional {
				continue
			} else if err != nil {
				return err
			}
			*side.into = append(*side.into, t)
		}
	}
	r.loose = append(r.loose, step)
	return nil
}

// flat returns outputs as validation data gives them: any may be left out, and only their bytes matter.
func flat(outputs []Port) (ports []Port) {
	for _, out := range outputs {
		ports = append(ports, Port{Name: out.Name, Type: out.Type, Shape: protocol.Shape{-1}, Optional: true})
	}
	return ports
}

// readTensor reads raw elements, or for BYTES one element a line.
func readTensor(path string, port Port) (protocol.Tensor, error) {
	read := os.ReadFile
	if port.Type == protocol.Bytes {
		read = textfile.Read
	}
	if info, err := os.Stat(path); err == nil && info.Size() > MaxRequest {
		return protocol.Tensor{}, fmt.Errorf("%s: %w", path, errTooLarge)
	}
	data, err := read(path)
	if err != nil {
		return protocol.Tensor{}, err
	}
	if port.Type == protocol.Bytes {
		text := data
		data = nil
		for line := range bytes.Lines(text) {
			data = protocol.AppendElement(data, bytes.TrimSuffix(line, []byte("\n")))
		}
	}
	t, err := rawTensor(port, data)
	if err != nil {
		return t, fmt.Errorf("%s: %w", path, err)
	}
	return t, nil
}

func rawTensor(port Port, data []byte) (protocol.Tensor, error) {
	count := 0
	if size := port.Type.Size(); size > 0 {
		count = len(data) / size
	} else {
		for range protocol.Elements(data) {
			count++
		}
	}
	shape, err := port.shapeFor(count)
	t := protocol.NewTensor(port.Name, port.Type, shape, data)
	if err != nil {
		return t, err
	}
	return t, t.CheckData()
}
