package budget

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/zklease/zklease/internal/timing"
)

const (
	// What a connection costs in goroutines and buffers: by itself, with a request that waits on it,
	// and with one that waits after it has been hijacked, which frees the server's share.
	connectionMemory = 32 << 10
	parkedMemory     = 50 << 10
	hijackedMemory   = 29 << 10
	// crowd is how many connections may be parked before the next should be hijacked.
	crowd = 512

	// Those costs allow for a request of ordinarySize. A further byte can grow to requestFactor once it is parsed, as with many tiny headers.
	ordinarySize  = 1 << 10
	requestFactor = 16

	// largeSize is what the request of a holder is taken never to exceed.
	largeSize = 8 << 10

	// A connection that is not parked may be closed to make room once it has said nothing at all for
	// silentGrace, has been idle for idleGrace, or has spent requestGrace on a request that should have been brief.
	silentGrace  = 100 * time.Millisecond
	idleGrace    = time.Second
	requestGrace = 3 * time.Second
	roomPause    = 5 * time.Millisecond
)

// Connections counts a server's connections against a budget.
//
// One that waits for a lock or streams a lease is parked: it is charged for, may be refused, and is
// never closed. The others borrow what the budget has left, and a little more, so that a holder can
// renew and release while the sidecar is full. When they outgrow that, the longest silent are closed.
type Connections struct {
	net.Listener
	budget *Budget
	// refuse writes the answer to a connection that is closed before a request of its has been read.
	refuse func(net.Conn, error)

	mu sync.Mutex
	// borrowers are the connections that are not parked, the longest silent first.
	borrowers list.List
	borrowed  int
	parked    int
}

// Listen returns the listener that the server must serve, and sets the server's hooks.
func (b *Budget) Listen(ctx context.Context, address string, server *http.Server, refuse func(net.Conn, error)) (*Connections, error) {
	listener, err := (&net.ListenConfig{Control: limitKernelBuffers}).Listen(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	server.ConnContext = func(ctx context.Context, c net.Conn) context.Context { return context.WithValue(ctx, connKey{}, c) }
	server.ConnState = func(c net.Conn, state http.ConnState) { c.(*conn).enter(state) }
	return &Connections{Listener: listener, budget: b, refuse: refuse}, nil
}

// Accept leaves newcomers in the kernel's queue while there is no room.
func (l *Connections) Accept() (net.Conn, error) {
	for !l.hasRoom(l.overdraft()) {
		// In a burst, requests that finish make room sooner than anyone has to go.
		time.Sleep(roomPause)
		l.makeRoom(l.overdraft())
	}
	accepted, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &conn{socket: socket{TCPConn: accepted.(*net.TCPConn)}, all: l}, nil
}

// overdraft is how much the borrowers may take beyond what the budget has left, before newcomers have to wait.
func (l *Connections) overdraft() int {
	return max(min(l.budget.memoryLimit, DefaultMemoryLimit)/32, 16*connectionMemory)
}

// excess is how much more is borrowed than the budget has left. The caller holds l.mu.
func (l *Connections) excess() int { return l.borrowed - max(l.budget.memoryLeft(), 0) }

func (l *Connections) hasRoom(overdraft int) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.excess() <= overdraft
}

// makeRoom is hasRoom after closing what it has to, and may.
func (l *Connections) makeRoom(overdraft int) bool {
	if l.hasRoom(overdraft) {
		return true
	}
	// A few that have yet to speak may be holders on a busy machine. Many are a flood, with holders queued behind it.
	if l.count((*conn).neverSpoke)*connectionMemory > l.overdraft()/4 {
		l.evict((*conn).neverSpoke)
	}
	if !l.hasRoom(overdraft) {
		l.evict((*conn).isOverdue)
	}
	return l.hasRoom(overdraft)
}

func (l *Connections) count(matches func(*conn) bool) (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for next := l.borrowers.Front(); next != nil; next = next.Next() {
		if matches(next.Value.(*conn)) {
			count++
		}
	}
	return count
}

// evict closes expendable borrowers, the longest silent first, until the rest fit in the budget.
func (l *Connections) evict(expendable func(*conn) bool) {
	var unanswered, all []*conn
	l.mu.Lock()
	for next := l.borrowers.Front(); next != nil && l.excess() > 0; {
		c := next.Value.(*conn)
		next = next.Next()
		if !expendable(c) {
			continue
		}
		if c.state == http.StateNew {
			unanswered = append(unanswered, c)
		}
		all = append(all, c)
		c.become(http.StateClosed)
	}
	l.mu.Unlock()
	for _, c := range unanswered {
		l.refuse(c.TCPConn, l.budget.outOfMemory())
	}
	for _, c := range all {
		_ = c.Close()
	}
}

// AwaitParked returns once no connection is parked, or ctx has ended. A server's Shutdown does not wait for hijacked ones.
func (l *Connections) AwaitParked(ctx context.Context) {
	for l.countParked() > 0 {
		if !timing.Pause(ctx, roomPause) {
			return
		}
	}
}

func (l *Connections) countParked() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.parked
}
