package gateway

import "github.com/neso/neso/backends/python"

func init() { loaders["python"] = python.Load }
