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

// makeRoom is hasRoom after closing what it has to, and may. Those that never spoke go first.
func (l *Connections) makeRoom(overdraft int) bool {
	for _, expendable := range []func(*conn) bool{(*conn).neverSpoke, (*conn).isOverdue} {
		if l.hasRoom(overdraft) {
			return true
		}
		for _, c := range l.evict(expendable) {
			if c.unanswered {
				l.refuse(c.TCPConn, l.budget.outOfMemory())
			}
			_ = c.Close()
		}
	}
	return l.hasRoom(overdraft)
}

type evicted struct {
	*conn
	unanswered bool
}

func (l *Connections) evict(expendable func(*conn) bool) (all []evicted) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for next := l.borrowers.Front(); next != nil && l.excess() > 0; {
		c := next.Value.(*conn)
		next = next.Next()
		if expendable(c) {
			all = append(all, evicted{c, c.state == http.StateNew})
			c.become(http.StateClosed)
		}
	}
	return all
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

type connKey struct{}

type conn struct {
	socket
	all *Connections

	// The rest is guarded by all.mu.
	state http.ConnState
	since time.Time
	// received counts the bytes of its current request.
	received int
	// An open connection has either a place among the borrowers, or a charge.
	place  *list.Element
	charge *Charge
}

// neverSpoke asks the kernel too, since in a busy sidecar a request can lie unread.
func (c *conn) neverSpoke() bool {
	return c.state == http.StateNew && c.received == 0 && time.Since(c.since) > silentGrace && !c.hasInput()
}

func (c *conn) isOverdue() bool {
	if c.state == http.StateNew || c.state == http.StateIdle {
		return time.Since(c.since) > idleGrace && !c.hasInput()
	}
	return time.Since(c.since) > requestGrace
}

func (c *conn) requestMemory() int { return max(c.received-ordinarySize, 0) * requestFactor }

// Crowded reports whether the request that ctx belongs to should hijack its connection before it parks.
func Crowded(ctx context.Context) bool {
	c, found := ctx.Value(connKey{}).(*conn)
	return found && c.all.countParked() >= crowd
}

// Park charges for the connection of the request that ctx belongs to, if any, until that request
// has been answered. It fails as Take does. Parking twice is parking once.
func Park(ctx context.Context) error {
	c, found := ctx.Value(connKey{}).(*conn)
	if !found {
		return nil
	}
	// What the request goes on to take is no longer there to borrow.
	hasRoom := c.all.makeRoom(2 * c.all.overdraft())
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if c.place == nil {
		return nil
	}
	if !hasRoom {
		return c.all.budget.outOfMemory()
	}
	memory := parkedMemory
	if c.state == http.StateHijacked {
		memory = hijackedMemory
	}
	charge, err := c.all.budget.Take(Cost{Memory: memory + c.requestMemory()})
	if err == nil {
		c.repay()
		c.charge = charge
		c.all.parked++
	}
	return err
}

// Read refuses a request as soon as it has outgrown the room. Large ones go first, so that they do not shut holders out.
func (c *conn) Read(p []byte) (int, error) {
	n, err := c.TCPConn.Read(p)
	l := c.all
	l.mu.Lock()
	before := c.requestMemory()
	if c.place != nil {
		c.received += n
	}
	growth := c.requestMemory() - before
	l.borrowed += growth
	overdraft := 2 * l.overdraft()
	if c.received > largeSize {
		overdraft = l.overdraft() / 2
	}
	l.mu.Unlock()
	if growth == 0 || l.makeRoom(overdraft) {
		return n, err
	}
	l.refuse(c.TCPConn, l.budget.outOfMemory())
	_ = c.Close()
	return 0, net.ErrClosed
}

// Close does the server's part for a hijacked connection.
func (c *conn) Close() error {
	c.enter(http.StateClosed)
	return c.TCPConn.Close()
}

func (c *conn) enter(state http.ConnState) {
	c.all.mu.Lock()
	defer c.all.mu.Unlock()
	if c.state != http.StateClosed {
		c.become(state)
	}
}

// become and repay need all.mu held.
func (c *conn) become(state http.ConnState) {
	c.repay()
	c.state, c.since = state, time.Now()
	if state == http.StateClosed {
		return
	}
	if state == http.StateIdle {
		c.received = 0
	}
	c.place = c.all.borrowers.PushBack(c)
	c.all.borrowed += connectionMemory + c.requestMemory()
}

func (c *conn) repay() {
	if c.place != nil {
		c.all.borrowers.Remove(c.place)
		c.all.borrowed -= connectionMemory + c.requestMemory()
	}
	if c.charge != nil {
		c.charge.Release()
		c.all.parked--
	}
	c.place, c.charge = nil, nil
}

// Detach returns a context for the request that ctx belongs to, which refers to nothing of the server's.
func Detach(ctx context.Context) context.Context {
	return context.WithValue(context.Background(), connKey{}, ctx.Value(connKey{}))
}
