// Package add puts models into a repository, with complete and tuned configs.
package add

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// Options say what to add, and where.
type Options struct {
	Source     string // a published model's name, a file or a folder
	Wrap       string // instead of Source: a detector in the repository that lacks the fast path
	Labels     string // a text file or data.yaml that names a detector's classes
	Repository string
	Name       string // empty for the default
	Backend    string // empty for the default
	Precision  string // for a YOLO detector on OpenVINO
	Force      bool   // replace models of the same names
	Out        io.Writer
}

// Run adds the model, or leaves the repository as it was.
func Run(ctx context.Context, o Options) error {
	switch name := cmp.Or(o.Name, o.Wrap); {
	case (o.Source == "") == (o.Wrap == ""):
		return errors.New("name either a model to add or, with --wrap, one that is already in the repository")
	case o.Wrap != "" && o.Name+o.Backend != "":
		return errors.New("--wrap leaves the model as it is, so it takes no --name or --backend")
	case name != "" && (name != filepath.Base(name) || strings.HasPrefix(name, ".")):
		return fmt.Errorf("%q cannot name a model: it must be a folder's name that does not start with a dot", name)
	case !slices.Contains([]string{"", "onnxruntime", "openvino"}, o.Backend):
		return fmt.Errorf("--backend must be onnxruntime or openvino, got %q", o.Backend)
	case !slices.Contains([]string{"", "f32", "bf16", "bf16_if_native"}, o.Precision):
		return fmt.Errorf("--precision must be f32, bf16 or bf16_if_native, got %q", o.Precision)
	}
	scratch, err := os.MkdirTemp("", "neso-add-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	models, err := plan(ctx, o, scratch)
	if err != nil {
		return err
	}
	if err := install(ctx, o.Repository, models, o.Force); err != nil {
		return err
	}
	for _, m := range models {
		fmt.Fprintln(o.Out, "Wrote", filepath.Join(o.Repository, m.config.Name))
	}
	return nil
}

// A model is a folder to be written.
type model struct {
	config  *pb.ModelConfig
	comment string
	copies  map[string]string // source paths, by path in the folder
	texts   map[string]string
}

func plan(ctx context.Context, o Options, scratch string) ([]*model, error) {
	if o.Wrap != "" {
		return wrap(o)
	}
	path, err := resolve(ctx, o.Source, scratch, o.Out)
	if err != nil {
		return nil, err
	}
	signature, err := modelfile.Read(path)
	if err != nil {
		return nil, err
	}
	ext := filepath.Ext(path)
	if ext == ".xml" && o.Backend == "onnxruntime" {
		return nil, errors.New("ONNX Runtime cannot run an OpenVINO model")
	}
	m := &model{
		config: &pb.ModelConfig{Name: cmp.Or(o.Name, strings.TrimSuffix(filepath.Base(path), ext)), Backend: o.Backend, DefaultModelFilename: "model" + ext},
		copies: map[string]string{"1/model" + ext: path},
	}
	for _, name := range signature.Companions {
		target := name
		if ext == ".xml" {
			target = "model.bin"
		}
		m.copies[filepath.Join("1", target)] = filepath.Join(filepath.Dir(path), name)
	}
	models := []*model{m}
	metadata, err := yoloMetadata(path, signature)
	if err != nil {
		return nil, err
	}
	if metadata.Task == "detect" || (metadata.Task == "" && (metadata.Stride > 0 || o.Labels != "")) { // YOLOv5 records no task
		if models, err = detector(o, m, signature, metadata); err != nil {
			return nil, err
		}
	} else {
		signature.Complete(m.config)
		if m.config.MaxBatchSize > 0 {
			m.config.MaxBatchSize = maxBatch
		}
	}
	return models, errors.Join(config.ResolveBackend(m.config, ""), signature.Check(m.config), config.Validate(m.config))
}

// maxBatch is the max_batch_size of a model whose first dimension is free.
const maxBatch = 16

// install writes the models beside their places, then moves them all in, or none.
func install(ctx context.Context, repository string, models []*model, force bool) (err error) {
	for _, m := range models {
		target := filepath.Join(repository, m.config.Name)
		if _, err := os.Lstat(target); err == nil && !force {
			return fmt.Errorf("%s already exists: choose another --name, or replace it with --force", target)
		}
	}
	if err := os.MkdirAll(repository, 0o777); err != nil {
		return err
	}
	stage, err := os.MkdirTemp(repository, ".neso-add-") // servers skip hidden folders
	if err != nil {
		return err
	}
	defer os.RemoveAll(stage)
	for _, m := range models {
		if err := cmp.Or(m.write(filepath.Join(stage, m.config.Name)), ctx.Err()); err != nil {
			return err
		}
	}
	var undo [][2]string
	move := func(from, to string) error {
		err := os.Rename(from, to)
		if err == nil {
			undo = append(undo, [2]string{to, from})
		}
		return err
	}
	for _, m := range models {
		name := m.config.Name
		if force {
			err = move(filepath.Join(repository, name), filepath.Join(stage, "."+name))
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			err = move(filepath.Join(stage, name), filepath.Join(repository, name))
		}
		if err != nil {
			for _, step := range slices.Backward(undo) {
				err = errors.Join(err, os.Rename(step[0], step[1]))
			}
			return err
		}
	}
	return nil
}

func (m *model) write(dir string) error {
	// The marker keeps an empty version folder alive in git and in object stores.
	files := map[string]io.Reader{config.FileName: strings.NewReader(m.comment + config.Format(m.config))}
	if len(m.copies) == 0 {
		files["1/.keep"] = strings.NewReader("")
	}
	for name, text := range m.texts {
		files[name] = strings.NewReader(text)
	}
	for name, source := range m.copies {
		file, err := os.Open(source)
		if err != nil {
			return err
		}
		defer file.Close()
		files[name] = file
	}
	for name, contents := range files {
		if err := writeFile(filepath.Join(dir, name), contents); err != nil {
			return err
		}
	}
	return nil
}

func writeFile(path string, contents io.Reader) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, contents)
	return errors.Join(err, file.Sync(), file.Close())
}
