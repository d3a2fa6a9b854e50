package add

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
	"github.com/neso/neso/yolo"
)

// wrap returns the fast path of a detector that is already in the repository.
func wrap(o Options) ([]*model, error) {
	dir := filepath.Join(o.Repository, o.Wrap)
	c, metadata, err := inspect(dir)
	if err != nil {
		return nil, fmt.Errorf("wrap '%s': %w", o.Wrap, err)
	}
	if c.Name = o.Wrap; config.Decoupled(c) {
		return nil, fmt.Errorf("model '%s' is decoupled, where a detector gives one response", c.Name)
	}
	for _, out := range c.Output {
		if out.LabelFilename != "" && len(metadata.Names) == 0 {
			o.Labels = cmp.Or(o.Labels, filepath.Join(dir, out.LabelFilename))
		}
	}
	if err := relabel(&metadata, o.Labels); err != nil {
		return nil, err
	}
	return fastPath(c, metadata)
}

// inspect reads a model's config and metadata, completed from its newest version's file if that describes itself.
func inspect(dir string) (c *pb.ModelConfig, metadata yolo.Metadata, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, metadata, err
	}
	newest := 0
	for _, entry := range entries {
		number, _ := strconv.Atoi(entry.Name()) // 0 for what is not a version
		newest = max(newest, number)
	}
	if c, err = config.Read(filepath.Join(dir, config.FileName)); errors.Is(err, fs.ErrNotExist) {
		c, err = &pb.ModelConfig{}, nil
	}
	version := filepath.Join(dir, strconv.Itoa(newest))
	if err == nil {
		err = config.ResolveBackend(c, version)
	}
	if err != nil {
		return nil, metadata, err
	}
	path := filepath.Join(version, c.DefaultModelFilename)
	signature, err := modelfile.Read(path)
	if err == nil {
		signature.Complete(c)
		metadata, err = yoloMetadata(path, signature)
	}
	if err != nil && !errors.Is(err, modelfile.ErrFormat) {
		return nil, metadata, err
	}
	if text := config.Param(c, yolo.MetadataParam); text != "" {
		metadata = yolo.ParseMetadata(text)
	}
	return c, metadata, nil
}
