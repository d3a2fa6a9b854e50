// Package native loads models into workers that call a runtime's C library.
// Such a worker is this program run again; its instances are threads that share the weights.
package native

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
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
	// Place completes the config's instance groups, given the library's path.
	Place func(spec *backends.Spec, library string) ([]device.Placement, error)
	// Open runs in the worker, and returns a session for each of the job's instances.
	Open func(*Job) ([]worker.Session, error)
}

// A Job tells a worker what to load.
type Job struct {
	Library, File string
	Config        *pb.ModelConfig      `json:"-"`
	Signature     *modelfile.Signature // nil for a format that only the runtime can read
	Device        device.Placement     // of the first instance; the others share its device and cores
	Instances     int
}

// wireJob carries the config as protobuf, since encoding/json cannot read its oneofs.
type wireJob struct {
	*Job
	EncodedConfig []byte
}

// Load is the runtime's backends.Loader. It starts a worker for each device and set of cores.
func (r *Runtime) Load(ctx context.Context, spec *backends.Spec) (*backends.Model, error) {
	job := &Job{File: spec.File()}
	var err error
	if job.Signature, err = Inspect(spec); err != nil {
		return nil, err
	}
	if job.Library, err = r.findLibrary(spec.LibraryDir); err != nil {
		return nil, err
	}
	placements, err := r.Place(spec, job.Library)
	if err != nil {
		return nil, err
	}
	seats := map[string][]int{} // the indexes of each worker's placements
	for i, p := range placements {
		where := fmt.Sprint(p.Device, p.CPUs)
		seats[where] = append(seats[where], i)
	}
	workers, instances := make([]*worker.Worker, len(placements)), make([]*backends.Instance, len(placements))
	model := &backends.Model{Instances: instances, Close: func() {
		var closing sync.WaitGroup
		for _, w := range workers {
			if w != nil {
				closing.Go(w.Close)
			}
		}
		closing.Wait()
	}}
	starting, ctx := errgroup.WithContext(ctx)
	for _, indexes := range seats {
		starting.Go(func() error {
			job := *job
			job.Device, job.Instances = placements[indexes[0]], len(indexes)
			w, err := r.start(ctx, spec, &job)
			if err != nil {
				return err
			}
			workers[indexes[0]] = w
			for seat, i := range indexes {
				instances[i] = w.Instance(seat, placements[i])
				instances[i].Executor = backends.Merge(spec, instances[i].Executor)
			}
			return nil
		})
	}
	if err := starting.Wait(); err != nil {
		model.Close()
		return nil, err
	}
	return model, nil
}

func (r *Runtime) start(ctx context.Context, spec *backends.Spec, job *Job) (*worker.Worker, error) {
	encoded, err := proto.Marshal(spec.Config)
	if err != nil {
		return nil, err
	}
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// Huge pages make a model about 2% faster. The user's own tunables come later, and so win.
	env := []string{"GLIBC_TUNABLES=glibc.malloc.hugetlb=1:" + os.Getenv("GLIBC_TUNABLES")}
	w, _, err := worker.Start(ctx, worker.Options{
		Env:     spec.Env,
		Name:    spec.Config.Name,
		Command: worker.Command{Path: self, Args: []string{WorkerCommand, r.Name}, Env: env, CPUs: job.Device.CPUs},
		Load:    wireJob{job, encoded},
	})
	return w, err
}

// Parameters of the openvino backend with which a config overrides the shapes in the file.
const (
	ReshapeParam = "RESHAPE_IO_LAYERS"
	PaddingParam = "ENABLE_BATCH_PADDING"
)

// Yes reports whether one of the openvino backend's switches is on.
func Yes(c *pb.ModelConfig, param string) bool {
	return strings.EqualFold(config.Param(c, param), "YES")
}

// loosen frees the dimensions that the config will decide.
func loosen(c *pb.ModelConfig, ports []modelfile.Port) {
	for i, p := range ports {
		if Yes(c, ReshapeParam) {
			ports[i].Shape = nil
		} else if Yes(c, PaddingParam) && c.MaxBatchSize > 0 && len(p.Shape) > 0 {
			p.Shape[0] = -1
		}
	}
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
	if spec.Config.Backend == "openvino" {
		loosen(spec.Config, signature.Inputs)
		loosen(spec.Config, signature.Outputs)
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
