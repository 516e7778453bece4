package zksession

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zklease/zklease/internal/timing"
)

// socket is one connection as the ZooKeeper client sees it. It gives the
// handshake a deadline, and reads the timeout that the client keeps to itself.
//
// It also keeps the newest zxid in the client's stead. After a reconnect the
// client restores its watches from that zxid while answers are moving it on,
// which is a data race, and can hide a change. Shown only zeros, it restores
// them from the beginning of time: each fires once, and its owner looks again.
type socket struct {
	net.Conn
	reader     *bufio.Reader
	newestZxid *atomic.Int64
	events     socketEvents
	closed     chan struct{}

	// The client reads from one goroutine at a time, and writes from one.
	asked, greeted bool
	leftOfFrame    int

	mu sync.Mutex // orders the events
	// silent fails a server that accepts the connection and says nothing.
	silent *time.Timer
}

type socketEvents struct {
	connected func(timeout time.Duration)
	failed    func(error)
}

func newSocket(conn net.Conn, handshakeBy time.Time, newestZxid *atomic.Int64, events socketEvents) *socket {
	s := &socket{Conn: conn, reader: bufio.NewReader(conn), newestZxid: newestZxid, events: events, closed: make(chan struct{})}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.silent = time.AfterFunc(time.Until(handshakeBy), func() { s.fail(errSilent) })
	return s
}

func (s *socket) Read(p []byte) (n int, err error) {
	if s.leftOfFrame == 0 {
		err = s.beginFrame()
	}
	if err == nil {
		n, err = s.reader.Read(p[:min(len(p), s.leftOfFrame)])
		s.leftOfFrame -= n
	}
	if err != nil {
		s.fail(err)
	}
	return n, err
}

// beginFrame looks at the next frame where it lies in the buffer. After its length,
// an answer has an id, a zxid and an error, and the greeting a version, the timeout and the session's id.
func (s *socket) beginFrame() error {
	head, err := s.reader.Peek(20)
	if err != nil && !s.greeted {
		return explainHangUp(err)
	}
	if err != nil {
		return err
	}
	s.leftOfFrame = 4 + int(binary.BigEndian.Uint32(head))
	if !s.greeted {
		s.greeted = true
		return s.onGreeting(time.Duration(binary.BigEndian.Uint32(head[8:]))*time.Millisecond, binary.BigEndian.Uint64(head[12:]))
	}
	if zxid := int64(binary.BigEndian.Uint64(head[8:])); zxid > s.newestZxid.Load() {
		s.newestZxid.Store(zxid)
	}
	clear(head[8:16])
	return nil
}

const maxGreeting = 1024

var (
	errSilent       = errors.New("no answer to the handshake")
	errNotZooKeeper = errors.New("the server does not speak ZooKeeper's client protocol")
)

// explainHangUp is for an error in place of a server's greeting.
func explainHangUp(err error) error {
	if errors.Is(err, io.EOF) {
		return errors.New("the server hung up: it has no quorum, has too many clients, expects TLS, or has lost its data")
	}
	return err
}

func (s *socket) onGreeting(timeout time.Duration, session uint64) error {
	if s.leftOfFrame > maxGreeting {
		return errNotZooKeeper
	}
	if expired := session == 0; expired {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if timing.Fired(s.closed) {
		return net.ErrClosed
	}
	s.silent.Stop()
	s.events.connected(timeout)
	return nil
}

// Write takes one whole frame, and never fails: the client can hang for ever on
// a write error, and it learns of the closed connection from its next read.
func (s *socket) Write(frame []byte) (int, error) {
	if !s.asked {
		s.asked = true
		// A server that is behind this zxid refuses the handshake, so reads never go back in time.
		binary.BigEndian.PutUint64(frame[8:], uint64(s.newestZxid.Load()))
	}
	if _, err := s.Conn.Write(frame); err != nil {
		s.fail(err)
	}
	return len(frame), nil
}

// The heartbeat watches over the connection, so the client's deadlines, four timer changes a request, are not needed.
func (s *socket) SetReadDeadline(time.Time) error  { return nil }
func (s *socket) SetWriteDeadline(time.Time) error { return nil }

func (s *socket) Close() error {
	s.fail(net.ErrClosed)
	return nil
}

func (s *socket) fail(reason error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if timing.Fired(s.closed) {
		return
	}
	s.silent.Stop()
	s.events.failed(reason)
	close(s.closed)
	// TLS can wait to say goodbye on a stalled link.
	go s.Conn.Close()
	_ = s.SetDeadline(time.Now())
}
