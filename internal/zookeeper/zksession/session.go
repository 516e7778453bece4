package zksession

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/singleflight"
)

var (
	// ErrEnded is wrapped by the error of every call on a session that is over.
	ErrEnded = errors.New("the ZooKeeper session ended")
	// ErrUnknownOutcome means that a write may or may not have been applied. After Barrier, a read tells which.
	ErrUnknownOutcome = errors.New("the connection to ZooKeeper broke during a write")

	errExpired    = errors.New("ZooKeeper expired it")
	errConnecting = errors.New("still connecting")
)

// Session is one ZooKeeper session, over as many connections as it takes.
//
// Its calls take no context. They wait through a disconnection, and a session
// that stays disconnected ends by its own clock, which bounds them.
type Session struct {
	config Config
	chroot string
	conn   *zk.Conn
	ctx    context.Context
	cancel context.CancelCauseFunc
	// released closes once the session has ended and let go of its connection.
	released chan struct{}

	// tickKnown belongs to the client's goroutine that dials.
	tickKnown bool
	// inFlight has a token for each request that the server has yet to answer, other than a heartbeat.
	inFlight   chan struct{}
	writes     batcher
	watches    watchTable
	catchingUp singleflight.Group
	newestZxid atomic.Int64

	mu    sync.Mutex
	clock clock
	pins  int
	// watchdog ends the session when the clock runs out, even if no one asks.
	watchdog *time.Timer
	socket   *socket
	// up is closed while there is a connection to send on.
	up        chan struct{}
	connected bool
	linkErr   error
}

// Open starts a session. It keeps dialing until it succeeds or ctx ends.
func Open(ctx context.Context, config Config) (*Session, error) {
	session := newSession(config)
	if err := session.open(ctx); err != nil {
		return nil, err
	}
	return session, nil
}

func newSession(config Config) *Session {
	if config.Log == nil {
		config.Log = slog.New(slog.DiscardHandler)
	}
	s := &Session{
		config:   config,
		chroot:   config.Chroot(),
		clock:    clock{tick: config.TickTime, timeout: MaxTimeout},
		inFlight: make(chan struct{}, maxInFlight),
		up:       make(chan struct{}),
		released: make(chan struct{}),
		linkErr:  errConnecting,
	}
	s.ctx, s.cancel = context.WithCancelCause(context.Background())
	s.writes.commit = s.commit
	return s
}

func (s *Session) open(ctx context.Context) (err error) {
	servers, err := s.config.Servers()
	if err != nil {
		return err
	}
	credentials, err := s.config.credentials()
	if err != nil {
		return err
	}
	s.conn, _, err = zk.Connect(servers, s.config.Timeout,
		zk.WithHostProvider(&hostRing{ended: s.ctx.Done()}),
		zk.WithDialer(s.dial),
		zk.WithEventCallback(s.onEvent),
		zk.WithMaxConnBufferSize(maxRequestBytes),
		zk.WithLogger(slog.NewLogLogger(s.config.Log.Handler(), slog.LevelDebug)))
	if err != nil {
		return err
	}
	go s.releaseWhenEnded()
	defer context.AfterFunc(ctx, func() { s.end(cmp.Or(s.Unreachable(), context.Cause(ctx))) })()
	defer func() {
		if err != nil {
			s.end(err)
		}
	}()

	for _, credential := range credentials {
		if err := s.retry(func() error { return s.conn.AddAuth("digest", []byte(credential)) }); err != nil {
			return err
		}
	}
	if err := s.AwaitConnection(context.Background()); err != nil {
		return err
	}
	go s.beat()
	return nil
}

// ID is the session's id, as in a node's ephemeralOwner.
func (s *Session) ID() int64 { return s.conn.SessionID() }

// Chroot is what the session puts before every path.
func (s *Session) Chroot() string { return s.chroot }

// Context ends when the session does. Its cause wraps ErrEnded.
func (s *Session) Context() context.Context { return s.ctx }

// Timeout is the shortest session timeout that a server has granted, and at most MaxTimeout.
func (s *Session) Timeout() time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.clock.timeout
}

// Unreachable returns nil while the session is connected, and otherwise the reason.
func (s *Session) Unreachable() error {
	if err := context.Cause(s.ctx); err != nil {
		return err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.connected {
		return nil
	}
	return s.linkErr
}

// AwaitConnection blocks until the session is connected, or it or ctx has ended.
func (s *Session) AwaitConnection(ctx context.Context) error {
	s.mu.Lock()
	up := s.up
	s.mu.Unlock()
	select {
	case <-up:
	case <-s.ctx.Done():
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	return context.Cause(s.ctx)
}

// Close ends the session. ZooKeeper is told, and deletes the ephemeral nodes at
// once, only if none is pinned: holders were promised the time that is left.
func (s *Session) Close() {
	s.end(errors.New("it was closed"))
	<-s.released
}

func (s *Session) end(reason error) {
	if !errors.Is(reason, ErrEnded) {
		reason = fmt.Errorf("%w: %w", ErrEnded, reason)
	}
	s.cancel(reason)
}

func (s *Session) releaseWhenEnded() {
	<-s.ctx.Done()
	s.watches.fireAll()

	s.mu.Lock()
	if s.watchdog != nil {
		s.watchdog.Stop()
	}
	goodbye := s.connected && (s.pins == 0 || time.Now().After(s.clock.validUntil))
	s.mu.Unlock()

	if goodbye {
		s.conn.Close()
	}
	s.disconnect(context.Cause(s.ctx))
	close(s.released)
	s.conn.Close()
}

func (s *Session) onEvent(event zk.Event) {
	switch {
	case event.State == zk.StateExpired:
		s.end(errExpired)
	case event.Type > 0:
		s.onWatch(event)
	}
}

// retry repeats an idempotent call until a server answers it or the session ends.
func (s *Session) retry(call func() error) error {
	for {
		if err := s.send(call); !errors.Is(err, ErrUnknownOutcome) {
			return err
		}
	}
}

// maxInFlight keeps work queued here, where a heartbeat can pass it. A server answers a session's requests in order.
const maxInFlight = 16

// send is sendNow, in its turn.
func (s *Session) send(call func() error) error {
	s.inFlight <- struct{}{}
	defer func() { <-s.inFlight }()
	return s.sendNow(call)
}

// sendNow makes a call once there is a connection, and sorts its error into the
// server's answer, ErrUnknownOutcome or ErrEnded.
func (s *Session) sendNow(call func() error) error {
	if err := s.AwaitConnection(context.Background()); err != nil {
		return err
	}
	err := call()
	switch {
	case err == nil:
		return nil
	case errors.Is(err, zk.ErrSessionExpired):
		s.end(errExpired)
	case errors.Is(err, zk.ErrConnectionClosed), errors.Is(err, zk.ErrClosing), errors.Is(err, zk.ErrNoServer):
	case isAnswer(err):
		return err
	default:
		// The session has moved, or this server is failing. Another connection settles both.
		s.disconnect(err)
	}
	if ended := context.Cause(s.ctx); ended != nil {
		return ended
	}
	return ErrUnknownOutcome
}

// isAnswer reports whether err proves that the request was refused and changed nothing.
func isAnswer(err error) bool {
	for _, answer := range []error{
		zk.ErrNoNode, zk.ErrNodeExists, zk.ErrBadVersion, zk.ErrNotEmpty, zk.ErrNoAuth, zk.ErrAuthFailed, zk.ErrInvalidACL,
		zk.ErrNoChildrenForEphemerals, zk.ErrBadArguments, zk.ErrInvalidPath, zk.ErrShortBuffer,
	} {
		if errors.Is(err, answer) {
			return true
		}
	}
	// The client has no name for a hard quota's refusal.
	return err.Error() == "unknown error: -125"
}
