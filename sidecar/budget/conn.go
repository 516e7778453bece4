package budget

import (
	"container/list"
	"context"
	"net"
	"net/http"
	"time"
)

type connKey struct{}

// conn is one connection's account.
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
