package testbed

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"
)

// Direction is one way through a Proxy.
type Direction int

// The two directions.
const (
	ToServer Direction = iota
	ToClient
)

// Proxy forwards TCP connections to one address, and fails as networks do.
type Proxy struct {
	listener net.Listener
	target   string
	rewrite  func([]byte) []byte // applied to what clients send, if set
	// redials is how often a refused connection is tried again, before its client is hung up on.
	redials atomic.Int64
	running sync.WaitGroup
	carried [2]atomic.Int64

	mu       sync.Mutex
	changed  *sync.Cond
	links    map[*link]struct{}
	stalled  [2]bool
	refusing bool
	trap     *replyTrap
}

// link is one connection through the proxy. Its fields are guarded by the proxy's mutex.
type link struct {
	client, server net.Conn
	closed         bool
	sprung         *replyTrap
}

type replyTrap struct {
	request []byte
	cut     sync.Once
	done    chan struct{}
}

// StartProxy starts a healthy proxy to target on a free loopback port.
func StartProxy(target string) (*Proxy, error) {
	addr, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	return StartProxyAt(addr, target)
}

// StartProxyAt is StartProxy on a given address.
func StartProxyAt(addr, target string) (*Proxy, error) { return startProxy(addr, target, nil) }

// NewProxy is StartProxy for the length of a test.
func NewProxy(t testing.TB, target string) *Proxy {
	t.Helper()
	p, err := StartProxy(target)
	Must(t, err)
	t.Cleanup(p.Close)
	return p
}

func startProxy(addr, target string, rewrite func([]byte) []byte) (*Proxy, error) {
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return nil, err
	}
	p := &Proxy{listener: listener, target: target, rewrite: rewrite, links: map[*link]struct{}{}}
	p.changed = sync.NewCond(&p.mu)
	p.running.Go(p.accept)
	return p, nil
}

// Addr returns the host:port that clients dial.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// Drop makes the network lose every packet until Heal. Neither end is told, not even of a close,
// and new connections hear nothing. As with TCP's retransmission, what was sent arrives after
// Heal, unless Reset comes first.
func (p *Proxy) Drop() { p.update(func() { p.stalled = [2]bool{true, true} }) }

// Stall is Drop in one direction.
func (p *Proxy) Stall(d Direction) { p.update(func() { p.stalled[d] = true }) }

// Reset breaks every open connection. New ones are accepted as before.
func (p *Proxy) Reset() { p.update(p.resetLinks) }

// Refuse breaks every open connection, and every new one until Heal.
func (p *Proxy) Refuse() {
	p.update(func() {
		p.refusing = true
		p.resetLinks()
	})
}

// closeClients tells the clients alone that their connections have broken, during a Drop.
func (p *Proxy) closeClients() {
	p.update(func() {
		for l := range p.links {
			_ = l.client.Close()
		}
	})
}

// LoseReply lets the next request that contains the given text reach the server, discards the
// answer and breaks that connection. The channel closes when this has happened.
func (p *Proxy) LoseReply(request string) <-chan struct{} {
	trap := &replyTrap{request: []byte(request), done: make(chan struct{})}
	p.update(func() { p.trap = trap })
	return trap.done
}

// Heal ends every fault.
func (p *Proxy) Heal() {
	p.update(func() { p.stalled, p.refusing, p.trap = [2]bool{}, false, nil })
}

// Connections returns how many connections are open.
func (p *Proxy) Connections() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return len(p.links)
}

// Carried returns how many bytes have gone one way so far.
func (p *Proxy) Carried(d Direction) int64 { return p.carried[d].Load() }

// Close stops the proxy and waits for its goroutines.
func (p *Proxy) Close() {
	_ = p.listener.Close()
	p.Refuse()
	p.running.Wait()
}

func (p *Proxy) update(change func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	change()
	p.changed.Broadcast()
}

func (p *Proxy) resetLinks() {
	for l := range p.links {
		if tcp, ok := l.client.(*net.TCPConn); ok {
			_ = tcp.SetLinger(0) // Makes the close an RST.
		}
		p.closeLink(l)
	}
}

func (p *Proxy) closeLink(l *link) {
	l.closed = true
	delete(p.links, l)
	_ = l.client.Close()
	if l.server != nil {
		_ = l.server.Close()
	}
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		l := &link{client: client}
		p.update(func() {
			p.links[l] = struct{}{}
			if p.refusing {
				p.resetLinks()
			}
		})
		p.running.Go(func() { p.serve(l) })
	}
}

func (p *Proxy) serve(l *link) {
	defer p.update(func() { p.closeLink(l) })
	if !p.awaitFlow(l, ToServer) {
		return
	}
	server, err := net.Dial("tcp", p.target)
	for tries := p.redials.Load(); err != nil && tries > 0; tries-- {
		time.Sleep(100 * time.Millisecond)
		server, err = net.Dial("tcp", p.target)
	}
	if err != nil {
		return
	}
	p.update(func() { l.server = server })
	p.running.Go(func() {
		p.forward(l, ToClient, server, l.client)
		p.update(func() { p.closeLink(l) })
	})
	p.forward(l, ToServer, l.client, server)
}

// awaitFlow waits while a direction is stalled, and reports whether the link is still open.
func (p *Proxy) awaitFlow(l *link, d Direction) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.stalled[d] && !l.closed {
		p.changed.Wait()
	}
	return !l.closed
}

func (p *Proxy) forward(l *link, d Direction, from, to net.Conn) {
	buffer := make([]byte, 32<<10)
	for {
		n, err := from.Read(buffer)
		if !p.awaitFlow(l, d) || err != nil {
			return
		}
		data := buffer[:n]
		if p.swallows(l, d, data) {
			continue
		}
		if d == ToServer && p.rewrite != nil {
			data = p.rewrite(data)
		}
		p.carried[d].Add(int64(len(data)))
		if _, err := to.Write(data); err != nil {
			// The other direction finds the same error, and reports it when it may.
			p.awaitFlow(l, 1-d)
			return
		}
	}
}

// swallows carries out LoseReply, and reports whether data is a reply to be lost.
func (p *Proxy) swallows(l *link, d Direction, data []byte) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if d == ToServer && p.trap != nil && l.sprung == nil && bytes.Contains(data, p.trap.request) {
		l.sprung, p.trap = p.trap, nil
	}
	trap := l.sprung
	if d == ToServer || trap == nil {
		return false
	}
	// This may answer an earlier request, so the server gets a moment more for the chosen one.
	trap.cut.Do(func() {
		p.running.Go(func() {
			time.Sleep(100 * time.Millisecond)
			p.update(func() { p.closeLink(l) })
			close(trap.done)
		})
	})
	return true
}
