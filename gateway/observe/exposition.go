package observe

import (
	"bytes"
	"net/http"
	"strconv"

	"github.com/prometheus/common/expfmt"
)

// ServeMetrics writes Prometheus' text format. A faulty metric is logged and costs no other.
func (o *Observer) ServeMetrics(w http.ResponseWriter, _ *http.Request) {
	families, err := o.Registry.Gather()
	var text bytes.Buffer
	format := expfmt.NewFormat(expfmt.TypeTextPlain)
	encoder := expfmt.NewEncoder(&text, format)
	for _, family := range families {
		if encodeErr := encoder.Encode(family); encodeErr != nil {
			err = encodeErr
		}
	}
	if err != nil {
		o.Log.Warn("some metrics were left out", "error", err)
	}
	w.Header().Set("Content-Type", string(format))
	_, _ = w.Write(withoutExponents(text.Bytes())) // the scraper may have gone
}

// withoutExponents spells values out as Triton does: perf_analyzer would read 8.5e+10 as 8.5.
func withoutExponents(text []byte) []byte {
	out := make([]byte, 0, len(text))
	for line := range bytes.Lines(text) {
		start := bytes.LastIndexByte(line, ' ') + 1
		if line[0] != '#' && bytes.ContainsRune(line[start:], 'e') {
			value, _ := strconv.ParseFloat(string(bytes.TrimSpace(line[start:])), 64)
			out = append(strconv.AppendFloat(append(out, line[:start]...), value, 'f', -1, 64), '\n')
		} else {
			out = append(out, line...)
		}
	}
	return out
}
