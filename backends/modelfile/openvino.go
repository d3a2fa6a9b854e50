package modelfile

import (
	"cmp"
	"encoding/xml"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/neso/neso/protocol"
)

var irTypes = map[string]protocol.DataType{
	"BOOL": protocol.Bool, "U8": protocol.Uint8, "U16": protocol.Uint16, "U32": protocol.Uint32, "U64": protocol.Uint64,
	"I8": protocol.Int8, "I16": protocol.Int16, "I32": protocol.Int32, "I64": protocol.Int64,
	"FP16": protocol.FP16, "FP32": protocol.FP32, "FP64": protocol.FP64, "BF16": protocol.BF16,
}

type irPort struct {
	ID        string   `xml:"id,attr"`
	Precision string   `xml:"precision,attr"`
	Names     string   `xml:"names,attr"`
	Dims      []string `xml:"dim"`
}

type irNetwork struct {
	Layers []struct {
		ID      string   `xml:"id,attr"`
		Name    string   `xml:"name,attr"`
		Type    string   `xml:"type,attr"`
		Outputs []irPort `xml:"output>port"`
	} `xml:"layers>layer"`
	Edges []struct {
		FromLayer string `xml:"from-layer,attr"`
		FromPort  string `xml:"from-port,attr"`
		ToLayer   string `xml:"to-layer,attr"`
	} `xml:"edges>edge"`
}

func readOpenVINO(path string) (*Signature, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	var network irNetwork
	if err := xml.Unmarshal(text, &network); err != nil {
		return nil, fmt.Errorf("%s is not a whole OpenVINO model: %w", path, err)
	}
	ports := map[[2]string]irPort{}
	for _, layer := range network.Layers {
		for _, p := range layer.Outputs {
			ports[[2]string{layer.ID, p.ID}] = p
		}
	}
	feeds := map[string]irPort{}
	for _, edge := range network.Edges {
		feeds[edge.ToLayer] = ports[[2]string{edge.FromLayer, edge.FromPort}]
	}
	s := &Signature{Companions: []string{strings.TrimSuffix(filepath.Base(path), ".xml") + ".bin"}}
	for _, layer := range network.Layers {
		if layer.Type == "Parameter" && len(layer.Outputs) == 1 {
			s.Inputs = append(s.Inputs, layer.Outputs[0].port(layer.Name))
		} else if layer.Type == "Result" {
			s.Outputs = append(s.Outputs, feeds[layer.ID].port(fmt.Sprint("output", len(s.Outputs))))
		}
	}
	if len(s.Outputs) == 0 {
		return nil, fmt.Errorf("%s is not an OpenVINO model: it has no outputs", path)
	}
	return s, nil
}

// port picks the name that OpenVINO does, the first in sorted order, or fallback if it has none.
func (p irPort) port(fallback string) Port {
	names := strings.Split(p.Names, ",")
	port := Port{Name: cmp.Or(slices.Min(names), fallback), Aliases: names, Type: irTypes[p.Precision], Shape: protocol.Shape{}}
	for _, text := range p.Dims {
		size, err := strconv.ParseInt(text, 10, 64)
		if err != nil { // a range
			size = -1
		}
		port.Shape = append(port.Shape, size)
	}
	return port
}
