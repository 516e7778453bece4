package zksession

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/zklease/zklease/internal/timing"
)

// hostRing hands the client server names rather than addresses, so that each is
// resolved when it is dialed, and backs off after each round of failures.
type hostRing struct {
	ended   <-chan struct{}
	servers []string
	next    int
	tried   int
	backoff backoff.BackOff
}

func (r *hostRing) Init(servers []string) error {
	r.servers = servers
	// The cap is low because a lease is running out meanwhile.
	r.backoff = &backoff.ExponentialBackOff{
		InitialInterval: 50 * time.Millisecond, Multiplier: 2, RandomizationFactor: 0.5, MaxInterval: 600 * time.Millisecond,
	}
	r.backoff.Reset()
	return nil
}

func (r *hostRing) Len() int { return len(r.servers) }

// Next reports a new round only once the session has ended: the client then
// looks whether it is closed, but it also sleeps for a second.
func (r *hostRing) Next() (server string, retryStart bool) {
	if r.tried > 0 && r.tried%len(r.servers) == 0 {
		select {
		case <-time.After(r.backoff.NextBackOff()):
		case <-r.ended:
		}
	}
	r.tried++
	r.next = (r.next + 1) % len(r.servers)
	return r.servers[r.next], timing.Fired(r.ended)
}

func (r *hostRing) Connected() {
	r.tried = 0
	r.backoff.Reset()
}

// dial refuses once the session has ended. The client would otherwise open a new
// session unasked, and writes that were queued for this one would land in it.
func (s *Session) dial(_, address string, _ time.Duration) (net.Conn, error) {
	err := s.learnTick(address)
	started := time.Now()
	s.mu.Lock()
	deadline := started.Add(max(s.patience()/2, time.Second))
	s.mu.Unlock()

	var conn net.Conn
	if err == nil {
		ctx, cancel := context.WithDeadline(s.ctx, deadline)
		defer cancel()
		conn, err = s.config.connect(ctx, address)
	}

	s.mu.Lock()
	defer s.mu.Unlock()
	if err == nil && s.ctx.Err() != nil {
		_ = conn.Close()
		err = context.Cause(s.ctx)
	}
	if err != nil {
		s.linkErr = err
		return nil, err
	}
	s.socket = newSocket(conn, deadline, &s.newestZxid, socketEvents{
		connected: func(timeout time.Duration) { s.onHandshake(started, timeout) },
		failed:    func(err error) { s.onFailure(fmt.Errorf("%s: %w", address, err)) },
	})
	return s.socket, nil
}

// learnTick asks the first server that answers. The clock must have the tick before the session begins.
func (s *Session) learnTick(address string) error {
	if s.tickKnown {
		return nil
	}
	tick, err := s.config.ServerTick(s.ctx, address)
	if err != nil {
		return fmt.Errorf("%s: %w", address, err)
	}
	s.tickKnown = true
	if tick > s.config.TickTime {
		go s.config.Log.Warn("ZooKeeper's tick is longer than --tick-time, so leases count on that", "stated", s.config.TickTime, "found", tick)
		s.mu.Lock()
		defer s.mu.Unlock()
		s.clock.tick = tick
	}
	return nil
}

func (c *Config) connect(ctx context.Context, address string) (net.Conn, error) {
	config, err := c.tlsConfig()
	if err != nil {
		return nil, err
	}
	if config != nil {
		return (&tls.Dialer{Config: config}).DialContext(ctx, "tcp", address)
	}
	return (&net.Dialer{}).DialContext(ctx, "tcp", address)
}

func (s *Session) onHandshake(dialed time.Time, timeout time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.watchdog != nil {
		// A blocked log must not stop the clock.
		go s.config.Log.Info("reconnected to ZooKeeper")
	}
	if timeout != s.config.Timeout && timeout != s.clock.timeout {
		go s.config.Log.Warn("ZooKeeper changed the session timeout to fit its own limits", "asked", s.config.Timeout, "granted", timeout)
	}
	s.clock.handshake(dialed, timeout)
	if err := checkTimeout(timeout, s.clock.tick); err != nil {
		s.end(fmt.Errorf("%w: raise --session-timeout and the ensemble's maxSessionTimeout. If that is not its tick, "+
			"it comes from --tick-time, or else from a raised minSessionTimeout: let the servers answer the command conf", err))
	}
	s.checkClock()
	s.connected = true
	close(s.up)
}

func (s *Session) onFailure(err error) {
	s.mu.Lock()
	wasConnected := s.connected
	if wasConnected {
		s.up = make(chan struct{})
	}
	s.connected, s.linkErr = false, err
	s.mu.Unlock()
	if wasConnected && s.ctx.Err() == nil {
		go s.config.Log.Warn("disconnected from ZooKeeper", "error", err)
	}
}

// disconnect drops the current connection. The client dials again unless the session has ended.
func (s *Session) disconnect(reason error) {
	s.mu.Lock()
	socket := s.socket
	s.mu.Unlock()
	if socket != nil {
		socket.fail(reason)
	}
}
