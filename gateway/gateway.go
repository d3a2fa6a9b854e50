// Package gateway is the inference server: a repository of models behind HTTP and gRPC.
package gateway

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/neso/neso/gateway/observe"
	"github.com/neso/neso/gateway/repository"
	"github.com/neso/neso/gateway/rpc"
	"github.com/neso/neso/internal/socket"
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
	// ExitDelay is how long the server goes on serving, but not ready, after the order to stop.
	ExitDelay time.Duration
	// ExitTimeout is how long requests in flight may take to finish at shutdown.
	ExitTimeout time.Duration
	Name        string // as clients see it
	// SharedPorts names the transports whose port other servers may listen on too.
	SharedPorts map[string]bool
	// Ignored holds the settings that have no effect here, for the log.
	Ignored []string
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
	// Tensors live outside the heap, which is so small that the collector would run
	// hundreds of times a second. This is never touched, so it costs no memory itself.
	ballast := make([]byte, 16<<20)
	defer runtime.KeepAlive(ballast)
	observer, err := observe.New(o.Observe)
	if err != nil {
		return err
	}
	defer observer.Close()
	o.Models.Backends, o.Models.Services.Observer = loaders, observer
	o.Models.Env.Pool, o.Models.Env.Log, o.Models.Env.Metrics = pool, observer.Log, observer.Registry
	for _, setting := range o.Ignored {
		observer.Log.Warn("ignoring a setting that has no effect here", "setting", setting)
	}
	repo := repository.New(o.Models)
	failed, err := repo.Start(ctx)
	if o.ExitOnError {
		err = cmp.Or(err, failed)
	}
	if stopped := ctx.Err() != nil; err != nil || stopped {
		if repo.Close(); stopped {
			return nil
		}
		return err
	}
	service := &rpc.Service{Repository: repo, Observer: observer, Name: o.Name, Version: cmp.Or(Version, "dev")}
	transports, err := o.Network.transports(service, pool)
	if err != nil {
		repo.Close()
		return err
	}
	transports = append(monitor(o.Observe, service), transports...)
	err = run(ctx, transports, o.SharedPorts, observer.Log)
	if repo.Stopping(); err == nil {
		time.Sleep(o.ExitDelay)
	}
	return errors.Join(err, drain(transports, repo, o.ExitTimeout))
}

// drain unloads the models only after the last request, which may call any of them.
func drain(transports []transport, repo *repository.Repository, timeout time.Duration) error {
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
		return nil
	case <-time.After(timeout):
		repo.RemoveCopies()
		return fmt.Errorf("requests were still running %v after the order to stop; --exit-timeout-secs gives them longer", timeout)
	}
}

// run serves until ctx ends or a transport fails.
func run(ctx context.Context, transports []transport, shared map[string]bool, log *slog.Logger) error {
	failed := make(chan error, len(transports))
	for _, t := range transports {
		if t.address == "" {
			continue
		}
		var config net.ListenConfig
		if shared[t.name] {
			config.Control = sharePort
		}
		listener, err := config.Listen(ctx, "tcp", t.address)
		if err != nil {
			return fmt.Errorf("serve %s: %w", t.name, err)
		}
		log.Info("serving "+t.name, "address", listener.Addr(), "this_machine_only", listener.Addr().(*net.TCPAddr).IP.IsLoopback())
		go func() { failed <- t.serve(socket.Listener{Listener: listener}) }()
	}
	select {
	case <-ctx.Done():
		log.Info("stopping")
		return nil
	case err := <-failed:
		return err
	}
}

func sharePort(_, _ string, socket syscall.RawConn) (err error) {
	controlErr := socket.Control(func(fd uintptr) { err = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	return errors.Join(controlErr, err)
}
