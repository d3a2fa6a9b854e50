package model

import (
	"fmt"
	"path/filepath"
	"strings"

	"github.com/neso/neso/internal/textfile"
	"github.com/neso/neso/protocol/pb"
)

// ReadLabels returns the class names of each output that has a label file in dir. Line n names class n.
func ReadLabels(c *pb.ModelConfig, dir string) (map[string][]string, error) {
	labels := map[string][]string{}
	for _, out := range c.Output {
		if out.LabelFilename == "" {
			continue
		}
		lines, err := textfile.Lines(filepath.Join(dir, out.LabelFilename))
		if err != nil {
			return nil, fmt.Errorf("labels of output '%s': %w", out.Name, err)
		}
		for _, line := range lines {
			labels[out.Name] = append(labels[out.Name], strings.TrimSpace(line))
		}
	}
	return labels, nil
}
