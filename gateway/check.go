package gateway

import (
	"context"
	"log/slog"

	"github.com/neso/neso/gateway/repository"
	"github.com/neso/neso/protocol/config"
)

// Check is repository.Check for the backends that Serve has.
func Check(ctx context.Context, o repository.Options) (models int, problems []*config.Problem, err error) {
	o.Backends, o.Env.Log = loaders, slog.Default()
	return repository.Check(ctx, o)
}
