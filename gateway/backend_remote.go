package gateway

import "github.com/neso/neso/backends/remote"

func init() { loaders[remote.Name] = remote.Load }
