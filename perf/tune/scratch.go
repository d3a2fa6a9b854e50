package tune

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"

	"github.com/neso/neso/clients/kserve"
	"github.com/neso/neso/perf/launch"
	"github.com/neso/neso/protocol/config"
	"github.com/neso/neso/protocol/pb"
)

// A scratch is a temporary repository. Its folders are its own and its files
// are links, so that what a server creates there stays out of the user's.
type scratch struct {
	dir, model string
	server     []string
}

func newScratch(o Options) (*scratch, error) {
	dir, err := os.MkdirTemp("", "neso-tune-")
	if err != nil {
		return nil, err
	}
	s := &scratch{dir, o.Model, slices.Concat(o.Server, []string{"--model-repository", dir})}
	for _, name := range sorted(append([]string{o.Model}, o.With...), nil) {
		from, err := filepath.Abs(filepath.Join(o.Repository, name))
		if err == nil && (filepath.Base(name) != name || !filepath.IsLocal(name)) {
			err = errors.New("that is not a model's name")
		}
		if err == nil {
			err = mirror(from, filepath.Join(dir, name))
		}
		if err != nil {
			s.remove()
			return nil, fmt.Errorf("model '%s': %w", name, err)
		}
	}
	return s, nil
}

// mirror follows links to folders; the system ends a loop of them.
func mirror(from, to string) error {
	entries, err := os.ReadDir(from)
	if err != nil {
		return err
	}
	if err := os.Mkdir(to, 0o700); err != nil {
		return err
	}
	for _, entry := range entries {
		source, link := filepath.Join(from, entry.Name()), os.Symlink
		if info, err := os.Stat(source); err == nil && info.IsDir() {
			link = mirror
		}
		if err := link(source, filepath.Join(to, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (s *scratch) remove() { _ = os.RemoveAll(s.dir) }

// serve runs a server with that config for as long as use takes.
func (s *scratch) serve(ctx context.Context, c *pb.ModelConfig, use func(*kserve.Client) error) error {
	if err := replace(filepath.Join(s.dir, s.model, config.FileName), []byte(config.Format(c)), 0o600); err != nil {
		return err
	}
	server, err := launch.Start(ctx, s.server...)
	if err != nil {
		return err
	}
	defer server.Stop() //nolint:errcheck // a crash has shown in the requests
	client, err := kserve.Dial(server.GRPC, kserve.WithConstantInputs())
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}
