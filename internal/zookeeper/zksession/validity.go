package zksession

import (
	"context"
	"errors"
	"time"

	"github.com/go-zookeeper/zk"
)

var errClockRanOut = errors.New("ZooKeeper did not confirm it in time")

// Pin declares that an ephemeral node depends on the session. While any does,
// heartbeats are quorum writes, and the session ends the moment that it is no
// longer certain to be alive. Pin after the write that made the node.
func (s *Session) Pin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pins++
	if s.pins == 1 {
		s.checkClock()
	}
}

// Unpin undoes one Pin.
func (s *Session) Unpin() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pins--
}

// ValidFor is how long a pinned session is certain to live if nothing more is
// heard. It reads the clock, because after a freeze no timer has fired yet.
func (s *Session) ValidFor() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return 0
	}
	return s.timeLeft()
}

// timeLeft ends the session if it has none. The caller holds s.mu.
func (s *Session) timeLeft() time.Duration {
	deadline := s.clock.validUntil
	if s.pins == 0 {
		// Nothing is at stake, but a server that has lost its data refuses this session for ever.
		deadline = s.clock.beatAnswered.Add(s.clock.timeout)
	}
	left := time.Until(deadline)
	if left <= 0 {
		s.end(errClockRanOut)
		return 0
	}
	return left
}

// checkClock ends the session or sets the watchdog. The caller holds s.mu.
func (s *Session) checkClock() {
	left := s.timeLeft()
	switch {
	case s.ctx.Err() != nil:
	case s.watchdog != nil:
		s.watchdog.Reset(left)
	default:
		s.watchdog = time.AfterFunc(left, func() {
			s.mu.Lock()
			defer s.mu.Unlock()
			s.checkClock()
		})
	}
}

// Barrier returns once a quorum has committed a write that changes nothing.
// Reads made after it see the outcome of every write made before it.
func (s *Session) Barrier() error {
	return s.retry(s.emptyWrite)
}

func (s *Session) emptyWrite() error {
	return s.quorumWrite(func() error {
		_, err := s.conn.Multi(&zk.CheckVersionRequest{Path: "/zookeeper", Version: AnyVersion})
		if errors.Is(err, zk.ErrNoAuth) {
			// A refused multi is committed like any other, after its session has been checked.
			return nil
		}
		return err
	})
}

// quorumWrite makes a write, and moves the clock on if it commits.
func (s *Session) quorumWrite(write func() error) error {
	s.mu.Lock()
	touched := s.clock.touched
	s.mu.Unlock()
	if err := write(); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	// Holders may have been told that the time ran out, so a late answer must not revive it.
	if s.timeLeft() > 0 {
		s.clock.committed(touched)
	}
	return nil
}

// beat sends heartbeats until the session ends.
func (s *Session) beat() {
	for {
		s.mu.Lock()
		socket, gap := s.socket, heartbeatGap(s.clock.tick)
		s.mu.Unlock()
		select {
		case <-time.After(gap):
		case <-socket.closed:
			// A new connection counts only after a write, so send one at once.
		}
		for s.heartbeat() != nil {
			if s.ctx.Err() != nil {
				return
			}
		}
	}
}

func (s *Session) heartbeat() error {
	if err := s.AwaitConnection(context.Background()); err != nil {
		return err
	}
	s.mu.Lock()
	socket, pinned, patience := s.socket, s.pins > 0, s.patience()
	s.mu.Unlock()
	stalled := time.AfterFunc(patience, func() { socket.fail(errors.New("the server stopped answering")) })
	defer stalled.Stop()

	sent := time.Now()
	err := s.sendNow(func() error {
		if pinned {
			return s.emptyWrite()
		}
		// An idle session must not write, and a sync travels the same way.
		_, err := s.conn.Sync("/")
		return err
	})
	if err != nil {
		socket.fail(err)
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.clock.heartbeat(sent, time.Now())
	return nil
}

// patience is how long to wait for a silent server: short enough to try others
// before the leases run out. The caller holds s.mu.
func (s *Session) patience() time.Duration {
	return max(leastValidity(min(s.clock.timeout, s.config.Timeout), s.clock.tick)/3, time.Second)
}

// LeastValidity is what ValidFor stays above while all is well, and so the longest outage that the session is sure to survive.
func (s *Session) LeastValidity() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return leastValidity(s.clock.timeout, s.clock.tick)
}
