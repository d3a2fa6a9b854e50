// Package gateway is the inference server: a repository of models behind HTTP and gRPC.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/neso/neso/backends"
	"github.com/neso/neso/gateway/repository"
	"github.com/neso/neso/gateway/rest"
	"github.com/neso/neso/gateway/rpc"
	"github.com/neso/neso/protocol/slab"
)

// Version is the release that this program was built from. The build sets it.
var Version string

// Options configure a server. An empty address turns its transport off.
type Options struct {
	Repositories             []string
	HTTPAddress, GRPCAddress string
	HTTPMaxBody              int
	LibraryDir               string
	AutoComplete             bool
	ExitOnError              bool
	// ExitTimeout is how long requests in flight may take to finish at shutdown.
	ExitTimeout time.Duration
	Log         *slog.Logger
}

// A transport is a server with its listener.
type transport struct {
	name, address string
	serve         func(net.Listener) error
	drain         func()
}

// Serve loads the models and serves them until ctx ends, then drains.
func Serve(ctx context.Context, o Options) error {
	var host unix.Sysinfo_t
	if err := unix.Sysinfo(&host); err != nil {
		return err
	}
	pool, err := slab.NewPool(int64(host.Totalram) * int64(host.Unit) / 2)
	if err != nil {
		return err
	}
	repo := repository.New(repository.Options{
		Roots:    o.Repositories,
		Backends: loaders,
		Env:      backends.Env{Pool: pool, Log: o.Log, LibraryDir: o.LibraryDir, AutoComplete: o.AutoComplete},
	})
	if err := repo.LoadAll(ctx); err != nil {
		if o.ExitOnError {
			repo.Close()
			return err
		}
		o.Log.Error("serving without some models", "error", err)
	}
	service := &rpc.Service{Repository: repo, Name: "neso", Version: cmp.Or(Version, "dev")}
	grpcServer := rpc.NewServer(service, pool)
	app, err := rest.New(rest.Options{Service: service, Pool: pool, Log: o.Log, MaxBody: o.HTTPMaxBody})
	if err != nil {
		repo.Close()
		return err
	}
	transports := []transport{
		{"gRPC", o.GRPCAddress, grpcServer.Serve, grpcServer.GracefulStop},
		{"HTTP", o.HTTPAddress, app.Listener, func() { _ = app.Shutdown() }},
	}
	err = run(ctx, transports, o.Log)
	drained := make(chan struct{})
	go func() {
		var draining sync.WaitGroup
		for _, t := range transports {
			draining.Go(t.drain)
		}
		draining.Wait()
		repo.Close()
		close(drained)
	}()
	select {
	case <-drained:
		return err
	case <-time.After(o.ExitTimeout):
		return errors.Join(err, fmt.Errorf("requests were still running %v after the order to stop", o.ExitTimeout))
	}
}

// run serves until ctx ends or a transport fails.
func run(ctx context.Context, transports []transport, log *slog.Logger) error {
	failed := make(chan error, len(transports))
	for _, t := range transports {
		if t.address == "" {
			continue
		}
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", t.address)
		if err != nil {
			return fmt.Errorf("serve %s: %w", t.name, err)
		}
		log.Info("serving "+t.name, "address", listener.Addr(), "this_machine_only", listener.Addr().(*net.TCPAddr).IP.IsLoopback())
		go func() { failed <- t.serve(listener) }()
	}
	select {
	case <-ctx.Done():
		log.Info("stopping")
		return nil
	case err := <-failed:
		return err
	}
}
