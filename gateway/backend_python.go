package gateway

import "github.com/neso/neso/backends/python"

func init() {
	loaders["python"], loaders["pytorch"], loaders["rbln"] = python.Load, python.LoadPyTorch, python.LoadRBLN
}
