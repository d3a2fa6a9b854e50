package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/neso/neso/protocol/pb"
)

// Ensemble is the platform of a model that is made of other models.
const Ensemble = "ensemble"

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
		return nil // a backend without files, or a free-form platform
	case len(fits) == 0:
		return fmt.Errorf("unknown platform '%s'; name a backend instead", c.Platform)
	case present < 0 && c.Backend == "" && c.Platform == "":
		return fmt.Errorf("no backend or platform is named, and %s holds no model.onnx, model.xml, model.pt or model.py to tell it from", versionDir)
	}
	f := fits[max(present, 0)]
	c.Backend, c.Platform, c.DefaultModelFilename = f.backend, f.platform, cmp.Or(c.DefaultModelFilename, f.file)
	return nil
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
