package zksession

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"slices"
	"sync"
	"time"
)

// Operation codes, which follow a request's length and id.
const (
	opSetAuth    = 100
	opSetWatches = 101
)

// socket is one connection as the ZooKeeper client sees it. It gives the
// handshake a deadline, reads the timeout that the client keeps to itself, and
// works around two of the client's faults (see Write).
type socket struct {
	net.Conn
	reader *bufio.Reader
	events socketEvents
	closed chan struct{}

	// The client reads from one goroutine at a time, and writes from one.
	greeted, asked bool
	restoring      bool
	heldBack       []byte

	mu sync.Mutex // orders the events
	// silent fails a server that accepts the connection and says nothing.
	silent *time.Timer
}

type socketEvents struct {
	handshake func(timeout time.Duration)
	ready     func()
	failed    func(error)
}

func newSocket(conn net.Conn, handshakeBy time.Time, reconnect bool, events socketEvents) *socket {
	s := &socket{Conn: conn, reader: bufio.NewReader(conn), events: events, closed: make(chan struct{}), restoring: reconnect}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.silent = time.AfterFunc(time.Until(handshakeBy), func() { s.fail(errors.New("no answer to the handshake")) })
	return s
}

func (s *socket) Read(p []byte) (int, error) {
	if !s.greeted {
		s.greeted = true
		if err := s.readGreeting(); err != nil {
			s.fail(err)
			return 0, err
		}
	}
	n, err := s.reader.Read(p)
	if err != nil {
		s.fail(err)
	}
	return n, err
}

// readGreeting peeks at the server's first frame: length, protocol version, timeout and session id.
func (s *socket) readGreeting() error {
	greeting, err := s.reader.Peek(20)
	if errors.Is(err, io.EOF) {
		return errors.New("the server hung up: it has no quorum, has too many clients, expects TLS, or has lost its data")
	}
	if err != nil {
		return err
	}
	if binary.BigEndian.Uint32(greeting) > 1024 {
		return errors.New("the server does not speak ZooKeeper's client protocol")
	}
	if expired := binary.BigEndian.Uint64(greeting[12:]) == 0; expired {
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if fired(s.closed) {
		return net.ErrClosed
	}
	s.silent.Stop()
	s.events.handshake(time.Duration(binary.BigEndian.Uint32(greeting[8:])) * time.Millisecond)
	s.events.ready()
	return nil
}

// Write takes one whole frame, and never fails: the client can hang for ever on
// a write error, and it learns of the closed connection from its next read.
//
// After a reconnect, requests are held back until the client has asked for its
// watches again. It does so from the newest zxid that it has seen, so an answer
// that came first would hide the changes that it missed.
func (s *socket) Write(frame []byte) (int, error) {
	out := frame
	if s.restoring && s.asked {
		switch binary.BigEndian.Uint32(frame[8:]) {
		case opSetAuth:
		case opSetWatches:
			out = slices.Concat(frame, s.heldBack)
			s.restoring, s.heldBack = false, nil
		default:
			s.heldBack = append(s.heldBack, frame...)
			return len(frame), nil
		}
	}
	s.asked = true
	if _, err := s.Conn.Write(out); err != nil {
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
	if fired(s.closed) {
		return
	}
	s.silent.Stop()
	s.events.failed(reason)
	close(s.closed)
	// The deadline keeps TLS from waiting to say goodbye on a stalled link.
	_ = s.SetDeadline(time.Now())
	_ = s.Conn.Close()
}

func fired(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
