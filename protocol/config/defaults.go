package config

import (
	"cmp"
	"os"
	"path/filepath"
	"slices"

	"github.com/neso/neso/protocol/pb"
)

// Ensemble is the platform of a model that is made of other models.
const Ensemble = "ensemble"

// Remote is the backend of a model that another server runs.
const Remote = "remote"

// A format ties together the three ways of saying what runs a model.
type format struct{ backend, platform, file string }

// Where several rows fit, the first wins.
var formats = []format{
	{"onnxruntime", "onnxruntime_onnx", "model.onnx"},
	{"openvino", "", "model.xml"},
	{"pytorch", "pytorch_libtorch", "model.pt"},
	{"pytorch", "torch_aoti", "model.pt2"},
	{"python", "", "model.py"},
	{"rbln", "", "model.rbln"},
	{"tensorrt", "tensorrt_plan", "model.plan"},
	{"tensorflow", "tensorflow_savedmodel", "model.savedmodel"},
	{"tensorflow", "tensorflow_graphdef", "model.graphdef"},
}

// ResolveBackend fills in whichever of backend, platform and file name c leaves out,
// from the others or from the files in versionDir.
func ResolveBackend(c *pb.ModelConfig, versionDir string) error {
	if c.Platform == Ensemble || c.GetEnsembleScheduling() != nil {
		c.Platform = cmp.Or(c.Platform, Ensemble)
		return nil
	}
	fits := slices.DeleteFunc(slices.Clone(formats), func(f format) bool {
		return (c.Backend != "" && c.Backend != f.backend) || (c.Platform != "" && c.Platform != f.platform)
	})
	present := slices.IndexFunc(fits, func(f format) bool {
		if c.DefaultModelFilename != "" {
			return filepath.Ext(c.DefaultModelFilename) == filepath.Ext(f.file)
		}
		_, err := os.Stat(filepath.Join(versionDir, f.file))
		return err == nil
	})
	switch {
	case len(fits) == 0 && c.Backend != "":
		if i := slices.IndexFunc(formats, func(f format) bool { return f.platform == c.Platform }); i >= 0 && c.Platform != "" && c.Backend != "python" && c.Backend != Remote {
			return Problemf("platform", "'%s' belongs to backend '%s', not '%s'; remove one of the two", c.Platform, formats[i].backend, c.Backend)
		}
		if c.Backend == "python" {
			c.DefaultModelFilename = cmp.Or(c.DefaultModelFilename, "model.py")
		}
		return nil // a backend without files, or a free-form platform
	case len(fits) == 0:
		return Problemf("platform", "unknown platform '%s'; %s", c.Platform, Suggest(c.Platform, platforms()))
	case present < 0 && c.Backend == "" && c.Platform == "":
		return Problemf("backend", "none is named, and %s holds no model.onnx, model.xml, model.pt or model.py to tell it from; rename the file, or set default_model_filename", versionDir)
	}
	f := fits[max(present, 0)]
	c.Backend, c.Platform, c.DefaultModelFilename = f.backend, f.platform, cmp.Or(c.DefaultModelFilename, f.file)
	return nil
}

func platforms() []string {
	names := []string{Ensemble}
	for _, f := range formats {
		if f.platform != "" && waysRound[f.backend] == "" {
			names = append(names, f.platform)
		}
	}
	return names
}

// SetDefaults fills in what Triton reports for fields that c leaves out,
// apart from instance groups, which depend on the machine.
func SetDefaults(c *pb.ModelConfig) {
	if c.GetVersionPolicy().GetPolicyChoice() == nil {
		c.VersionPolicy = &pb.ModelVersionPolicy{PolicyChoice: &pb.ModelVersionPolicy_Latest_{Latest: &pb.ModelVersionPolicy_Latest{NumVersions: 1}}}
	}
	if d := c.GetDynamicBatching(); d != nil && len(d.PreferredBatchSize) == 0 && c.MaxBatchSize > 0 {
		d.PreferredBatchSize = []int32{c.MaxBatchSize}
	}
	if s := c.GetSequenceBatching(); s != nil {
		s.MaxSequenceIdleMicroseconds = cmp.Or(s.MaxSequenceIdleMicroseconds, 1_000_000)
		if oldest := s.GetOldest(); oldest != nil && len(oldest.PreferredBatchSize) == 0 && c.MaxBatchSize > 0 {
			oldest.PreferredBatchSize = []int32{c.MaxBatchSize}
		}
	}
	if c.Platform != Ensemble {
		c.Optimization = cmp.Or(c.Optimization, &pb.ModelOptimizationPolicy{})
		o := c.Optimization
		o.InputPinnedMemory = cmp.Or(o.InputPinnedMemory, &pb.ModelOptimizationPolicy_PinnedMemoryBuffer{Enable: true})
		o.OutputPinnedMemory = cmp.Or(o.OutputPinnedMemory, &pb.ModelOptimizationPolicy_PinnedMemoryBuffer{Enable: true})
	}
}
