package sidecar

import (
	"context"
	"log/slog"
	"net/http"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/version"
	"github.com/zklease/zklease/sidecar/budget"
	"github.com/zklease/zklease/sidecar/httpapi"
	"github.com/zklease/zklease/sidecar/lease"
	"github.com/zklease/zklease/sidecar/metrics"
	"github.com/zklease/zklease/sidecar/turns"
)

// maxHeaderBytes lets a query that is somewhat too long through, to be told of the API's limit.
const maxHeaderBytes = 96 << 10

// Server is the part of a sidecar that is the same on any store.
type Server struct {
	Leases *lease.Table
	API    http.Handler

	catalog lock.Catalog
	budget  *budget.Budget
	turns   *turns.Queue
	listen  string
	log     *slog.Logger
}

// NewServer returns a server that will listen on the given address, and stay within memoryLimit bytes.
func NewServer(catalog lock.Catalog, queue lock.Queue, pod lock.Pod, listen string, memoryLimit int, log *slog.Logger) *Server {
	s := &Server{catalog: catalog, budget: budget.New(memoryLimit), turns: turns.New(queue), listen: listen, log: log}
	s.Leases = lease.NewTable(catalog, s.turns, s.budget, pod.Namespace+"/"+pod.Name+"@"+listen, log)
	s.API = httpapi.New(catalog, s.turns, s.Leases, pod.Namespace)
	return s
}

// Serve answers with api, which is s.API or a wrapping of it, until ctx ends.
// Holders are then told that their leases are lost, and waiters fail.
func (s *Server) Serve(ctx context.Context, api http.Handler, metricsListen string) error {
	servers := map[*http.Server]*budget.Connections{}
	defer func() { s.shutDown(servers) }()
	failed := make(chan error, 2)
	serve := func(address string, handler http.Handler, within *budget.Budget) error {
		server := &http.Server{
			Handler: handler, ReadHeaderTimeout: time.Minute, MaxHeaderBytes: maxHeaderBytes,
			ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn),
		}
		listener, err := within.Listen(ctx, address, server, httpapi.Refuse)
		if err != nil {
			return err
		}
		servers[server] = listener
		go func() { failed <- server.Serve(listener) }()
		s.log.Info("listening", "address", listener.Addr().String(), "version", version.Version)
		return nil
	}
	if metricsListen != "" {
		health := http.NewServeMux()
		health.HandleFunc("/healthz", httpapi.Healthz)
		health.Handle("/metrics", metrics.Observe(s.Leases, s.catalog))
		// Other pods can reach this port, so it has a budget of its own, and the least.
		if err := serve(metricsListen, health, budget.New(0)); err != nil {
			return err
		}
	}
	if err := serve(s.listen, api, s.budget); err != nil {
		return err
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

func (s *Server) shutDown(servers map[*http.Server]*budget.Connections) {
	s.Leases.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for server, connections := range servers {
		// What has not been answered by then goes with the process.
		_ = server.Shutdown(ctx)
		connections.AwaitParked(ctx)
	}
	s.turns.Flush(ctx)
}
