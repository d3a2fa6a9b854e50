package gateway

import (
	"github.com/neso/neso/backends/remote"
	"github.com/neso/neso/protocol/config"
)

func init() { loaders[config.Remote] = remote.Load }
