package sidecar

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/version"
	"github.com/zklease/zklease/sidecar/httpapi"
	"github.com/zklease/zklease/sidecar/lease"
	"github.com/zklease/zklease/sidecar/metrics"
	"github.com/zklease/zklease/sidecar/turns"
)

// Server is the part of a sidecar that is the same on any store.
type Server struct {
	Leases *lease.Table
	API    http.Handler

	turns  *turns.Store
	listen string
	log    *slog.Logger
}

// NewServer returns a server that will listen on the given address.
func NewServer(store lock.Store, pod lock.Pod, listen string, log *slog.Logger) *Server {
	s := &Server{turns: turns.New(store), listen: listen, log: log}
	s.Leases = lease.NewTable(s.turns, pod.Namespace+"/"+pod.Name+"@"+listen, log)
	s.API = httpapi.New(store, s.Leases, pod.Namespace)
	return s
}

// Serve answers with api, which is s.API or a wrapping of it, until ctx ends.
// Holders are then told that their leases are lost, and waiters fail.
func (s *Server) Serve(ctx context.Context, api http.Handler, metricsListen string) error {
	handlers := map[string]http.Handler{s.listen: api}
	if metricsListen != "" {
		health := http.NewServeMux()
		health.HandleFunc("/healthz", httpapi.Healthz)
		health.Handle("/metrics", metrics.Observe(s.Leases, s.turns))
		handlers[metricsListen] = health
	}
	var servers []*http.Server
	defer func() { s.shutDown(servers) }()

	failed := make(chan error, len(handlers))
	for address, handler := range handlers {
		listener, err := new(net.ListenConfig).Listen(ctx, "tcp", address)
		if err != nil {
			return err
		}
		server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: slog.NewLogLogger(s.log.Handler(), slog.LevelWarn)}
		servers = append(servers, server)
		go func() { failed <- server.Serve(listener) }()
		s.log.Info("listening", "address", listener.Addr().String(), "version", version.Version)
	}
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		return nil
	}
}

func (s *Server) shutDown(servers []*http.Server) {
	s.Leases.Close()
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	for _, server := range servers {
		// What has not been answered by then goes with the process.
		_ = server.Shutdown(ctx)
	}
	s.turns.Flush(ctx)
}
