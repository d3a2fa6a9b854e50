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

	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/gateway/repository"
	"github.com/neso/neso/gateway/rpc"
	"github.com/neso/neso/protocol/slab"
)

// Version is the release that this program was built from. The build sets it.
var Version string

// Options configure a server.
type Options struct {
	Network Network
	Observe observe.Options
	// Models has its backends, and what they share, filled in by Serve.
	Models      repository.Options
	ExitOnError bool
	// ExitTimeout is how long requests in flight may take to finish at shutdown.
	ExitTimeout time.Duration
}

// A transport is a server and its address, which is empty if it is off.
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
	observer, err := observe.New(o.Observe)
	if err != nil {
		return err
	}
	defer observer.Close()
	o.Models.Backends, o.Models.Services.Observer = loaders, observer
	o.Models.Env.Pool, o.Models.Env.Log, o.Models.Env.Metrics = pool, observer.Log, observer.Registry
	repo := repository.New(o.Models)
	if err := repo.LoadAll(ctx); err != nil {
		if o.ExitOnError {
			repo.Close()
			return err
		}
		observer.Log.Error("serving without some models", "error", err)
	}
	service := &rpc.Service{Repository: repo, Observer: observer, Name: "neso", Version: cmp.Or(Version, "dev")}
	transports, err := o.Network.transports(service, pool)
	if err != nil {
		repo.Close()
		return err
	}
	transports = append(monitor(o.Observe, service), transports...)
	err = run(ctx, transports, observer.Log)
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
