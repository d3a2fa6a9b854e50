package repository

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// A checked model is one whose config could be read.
type checked struct {
	*folder
	complete map[int64]*pb.ModelConfig // by version; nil where only running it would tell its tensors
}

// Check finds the mistakes in the roots' models without running any of them.
// It returns how many models there are, and their problems in the order of files and lines.
func Check(ctx context.Context, o Options) (count int, problems []*config.Problem, err error) {
	r := New(o)
	defer r.Close()
	if r.stores, err = openStores(ctx, &r.options); err != nil {
		return 0, nil, err
	}
	names, err := r.names(ctx)
	if err != nil {
		return 0, nil, err
	}
	models := map[string]*checked{}
	for _, name := range names {
		f := &folder{name: name}
		home, _, err := r.locate(ctx, name)
		if err == nil {
			err = r.fetch(ctx, f, home, order{})
		}
		if err == nil {
			models[name], err = r.checkFolder(f)
		}
		for _, p := range config.Problems(err) {
			p.File = cmp.Or(p.File, name)
			problems = append(problems, p)
		}
	}
	for _, m := range models {
		if m != nil && len(m.steps()) > 0 {
			problems = append(problems, config.Problems(m.Locate(checkSteps(m, models, names)))...)
		}
	}
	slices.SortFunc(problems, func(a, b *config.Problem) int {
		return cmp.Or(cmp.Compare(a.File, b.File), a.Line-b.Line, cmp.Compare(a.Error(), b.Error()))
	})
	return len(names), slices.CompactFunc(problems, func(a, b *config.Problem) bool { return *a == *b }), nil
}

func (r *Repository) checkFolder(f *folder) (*checked, error) {
	problems := []error{f.readConfig(&r.options)}
	if f.File == nil {
		return nil, problems[0]
	}
	problems = append(problems, f.resolve(&r.options))
	for _, file := range config.DataFiles(f.Config) {
		if filepath.IsLocal(file.Name) {
			problems = append(problems, checkPresent(file.Field, filepath.Join(f.dir, file.Folder), file.Name))
		}
	}
	if len(f.versions) == 0 && len(f.Config.Input) > 0 {
		problems = append(problems, config.Validate(f.Config))
	}
	m := &checked{f, map[int64]*pb.ModelConfig{}}
	for _, number := range f.versions {
		spec := &backends.Spec{Env: r.options.Env, Config: proto.CloneOf(f.Config), Dir: f.dir, Version: number}
		r.options.applyDefaultBatch(spec)
		problems = append(problems, checkModelFile(spec), config.Validate(spec.Config))
		if c := spec.Config; len(c.Input) > 0 && len(c.Output) > 0 {
			m.complete[number] = c
		}
	}
	return m, f.Locate(errors.Join(problems...))
}

// checkModelFile checks a version's config against its file, and completes it from that.
func checkModelFile(spec *backends.Spec) error {
	name := spec.Config.DefaultModelFilename
	if !filepath.IsLocal(name) { // there is none, or it has been refused
		return nil
	}
	if err := checkPresent("default_model_filename", spec.VersionDir(), name); err != nil {
		return err
	}
	signature, err := modelfile.Read(spec.File())
	if errors.Is(err, modelfile.ErrFormat) {
		return nil
	} else if err != nil {
		return fmt.Errorf("%w; export or copy it again", err)
	}
	if spec.AutoComplete {
		signature.Complete(spec.Config)
	}
	problems := []error{signature.Check(spec.Config)}
	for _, companion := range signature.Companions {
		problems = append(problems, checkPresent("default_model_filename", filepath.Dir(spec.File()), companion))
	}
	return errors.Join(problems...)
}

func checkPresent(field, dir, name string) error {
	if _, err := os.Stat(filepath.Join(dir, name)); err == nil {
		return nil
	}
	var present []string
	entries, _ := os.ReadDir(dir) // it may be missing too
	for _, entry := range entries {
		present = append(present, entry.Name())
	}
	return config.Problemf(field, "%s has no file '%s'; add it, or rename one of %q", dir, name, present)
}

func checkSteps(m *checked, models map[string]*checked, names []string) error {
	var problems []error
	configs := make([]*pb.ModelConfig, len(m.steps()))
	for i, step := range m.steps() {
		switch inner := models[step.ModelName]; {
		case !slices.Contains(names, step.ModelName):
			problems = append(problems, config.Problemf(stepField(i)+".model_name", "there is no model '%s'; %s", step.ModelName, config.Suggest(step.ModelName, names)))
		case inner == nil || len(inner.versions) == 0: // it has problems of its own
		case step.ModelVersion < 0:
			configs[i] = inner.complete[slices.Max(inner.versions)]
		case slices.Contains(inner.versions, step.ModelVersion):
			configs[i] = inner.complete[step.ModelVersion]
		default:
			problems = append(problems, config.Problemf(stepField(i)+".model_version", "model '%s' serves versions %v, not %d; -1 is the latest",
				step.ModelName, inner.versions, step.ModelVersion))
		}
	}
	needs := func(name string) []string {
		if models[name] == nil {
			return nil
		}
		return stepNames(models[name].steps())
	}
	if reachable(needs(m.name), needs)[m.name] {
		problems = append(problems, cycleProblem())
	}
	return errors.Join(append(problems, checkLinks(m.Config, configs))...)
}
