// Package native loads models into workers that call a runtime's C library.
// Such a worker is this program run again; its instances are threads that share the weights.
package native

import (
	"context"
	"encoding/json"
	"errors"
	"os"

	"google.golang.org/protobuf/proto"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/backends/device"
	"github.com/neso/neso/backends/modelfile"
	"github.com/neso/neso/backends/worker"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// WorkerCommand is the hidden subcommand that must call Serve, with a runtime's name as its argument.
const WorkerCommand = "worker"

// A Runtime is a C library that runs models.
type Runtime struct {
	Name    string // of the backend, and of the Python package that carries the library
	Library string // a pattern for the library's file name
	// Instances is the count of a CPU group that gives none.
	Instances int
	// Open runs in the worker, and returns a session for each of the job's instances.
	Open func(*Job) ([]worker.Session, error)
}

// A Job tells a worker what to load.
type Job struct {
	Library, File string
	Config        *pb.ModelConfig      `json:"-"`
	Signature     *modelfile.Signature // nil for a format that only the runtime can read
	Device        device.Placement
	Instances     int
	Cores         int // that the instances share
}

// wireJob carries the config as protobuf, since encoding/json cannot read its oneofs.
type wireJob struct {
	*Job
	EncodedConfig []byte
}

// Load is the runtime's backends.Loader.
func (r *Runtime) Load(ctx context.Context, spec *backends.Spec) (*backends.Model, error) {
	job := &Job{File: spec.File()}
	var err error
	if job.Signature, err = Inspect(spec); err != nil {
		return nil, err
	}
	placements, err := spec.Devices.Place(spec.Config, r.Instances)
	if err != nil {
		return nil, err
	}
	job.Device, job.Instances, job.Cores = placements[0], len(placements), placements[0].Cores
	if job.Library, err = r.findLibrary(spec.LibraryDir); err != nil {
		return nil, err
	}
	encoded, err := proto.Marshal(spec.Config)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	w, _, err := worker.Start(ctx, worker.Options{
		Env:     spec.Env,
		Name:    spec.Config.Name,
		Command: worker.Command{Path: self, Args: []string{WorkerCommand, r.Name}},
		Load:    wireJob{job, encoded},
	})
	if err != nil {
		return nil, err
	}
	model := &backends.Model{Close: w.Close}
	for i, placement := range placements {
		instance := w.Instance(i, placement)
		instance.Executor = backends.Merge(spec, instance.Executor)
		model.Instances = append(model.Instances, instance)
	}
	return model, nil
}

// Inspect completes spec's config from the model file, if allowed, and checks the two against each other.
// It returns no signature for a format that only the runtime can read.
func Inspect(spec *backends.Spec) (*modelfile.Signature, error) {
	signature, err := modelfile.Read(spec.File())
	if errors.Is(err, modelfile.ErrFormat) {
		return nil, config.Validate(spec.Config)
	} else if err != nil {
		return nil, err
	}
	if spec.AutoComplete {
		signature.Complete(spec.Config)
	}
	if err := signature.Check(spec.Config); err != nil {
		return nil, err
	}
	return signature, config.Validate(spec.Config)
}

// Serve is the main function of the runtime's worker.
func (r *Runtime) Serve() error {
	return worker.Serve(func(load []byte) ([]worker.Session, error) {
		job := wireJob{Job: &Job{Config: &pb.ModelConfig{}}}
		if err := json.Unmarshal(load, &job); err != nil {
			return nil, err
		}
		if err := proto.Unmarshal(job.EncodedConfig, job.Config); err != nil {
			return nil, err
		}
		return r.Open(job.Job)
	})
}
