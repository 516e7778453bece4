package testbed

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"
)

// ZooKeeperOptions shapes an ensemble. The zero value is one quick server.
type ZooKeeperOptions struct {
	// Bundled gives three servers the chart's settings and Java flags, in place of Nodes, Tick and the sessions' bounds.
	Bundled bool
	// Nodes is 1 (the default) or 3.
	Nodes int
	// Tick is tickTime, 200 ms by default. A server gives up on a silent peer after five ticks
	// or three seconds, whichever is longer.
	Tick time.Duration
	// MinSession and MaxSession bound the session timeout: two ticks and 60 s by default.
	MinSession, MaxSession time.Duration
	// Fsync makes writes durable, as in production.
	Fsync bool
	// FullJIT trades a quick start for the JVM's best speed. Benchmarks need it.
	FullJIT bool
	// TLS gives every server a SecureAddr too. MutualTLS also demands a client certificate there.
	TLS, MutualTLS bool
	// Partitionable routes the links between servers through proxies, for Isolate and PeerLink.
	Partitionable bool
	// Properties are Java system properties, such as "znode.container.checkIntervalMs=100".
	Properties []string
	// Settings are lines of zoo.cfg, such as "skipACL=yes". They override all others.
	Settings []string
}

// ZooKeeper is a real ensemble on loopback.
type ZooKeeper struct {
	// Servers are its members.
	Servers []*Server
	// Tick is its tickTime.
	Tick time.Duration
	// Certificates are the files that a TLS client needs, if TLS is on.
	Certificates Certificates

	options ZooKeeperOptions
	// bundled is what the chart gives its ensemble, if this one is to be like it.
	bundled *bundledEnsemble
	dir     string
	peers   map[[2]*Server]peerLink
}

// StartZooKeeper starts an ensemble and waits until every server serves.
func StartZooKeeper(options ZooKeeperOptions) (*ZooKeeper, error) {
	options.Nodes = cmp.Or(options.Nodes, 1)
	options.Tick = cmp.Or(options.Tick, 200*time.Millisecond)
	options.MinSession = cmp.Or(options.MinSession, 2*options.Tick)
	options.MaxSession = cmp.Or(options.MaxSession, time.Minute)
	options.TLS = options.TLS || options.MutualTLS
	dir, err := os.MkdirTemp("", "zklease-zookeeper-")
	if err != nil {
		return nil, err
	}
	z := &ZooKeeper{Tick: options.Tick, options: options, dir: dir}
	if options.Bundled {
		err = z.followChart()
	}
	if err == nil {
		err = z.configure()
	}
	if err == nil {
		err = z.Start()
	}
	if err != nil {
		z.Close()
		return nil, fmt.Errorf("starting ZooKeeper: %w", err)
	}
	return z, nil
}

// NewZooKeeper is StartZooKeeper for the length of a test.
func NewZooKeeper(t testing.TB, options ZooKeeperOptions) *ZooKeeper {
	t.Helper()
	z, err := StartZooKeeper(options)
	Must(t, err)
	t.Cleanup(z.Close)
	return z
}

// Addrs returns each server's client address.
func (z *ZooKeeper) Addrs() []string {
	var addrs []string
	for _, s := range z.Servers {
		addrs = append(addrs, s.Addr)
	}
	return addrs
}

// ConnectString returns Addrs, joined by commas.
func (z *ZooKeeper) ConnectString() string { return strings.Join(z.Addrs(), ",") }

// Start starts the servers that are not running, and waits until all serve.
func (z *ZooKeeper) Start() error {
	for _, s := range z.Servers {
		if err := s.launch(); err != nil {
			return err
		}
	}
	for _, s := range z.Servers {
		if err := s.awaitReady(); err != nil {
			return err
		}
	}
	return nil
}

// Kill kills every server. Start brings them back with their data, on the same addresses.
func (z *ZooKeeper) Kill() {
	for _, s := range z.Servers {
		s.Kill()
	}
}

// Wipe kills every server and deletes its data.
func (z *ZooKeeper) Wipe() error {
	z.Kill()
	var errs []error
	for _, s := range z.Servers {
		errs = append(errs, os.RemoveAll(s.DataDir))
	}
	return errors.Join(errs...)
}

// Leader waits for a server that says it leads, or stands alone. A deposed leader says so too, for
// a while: of two, this is the one of the later epoch.
func (z *ZooKeeper) Leader() (*Server, error) {
	var leader *Server
	err := Poll(func() error {
		var newest int64
		for _, s := range z.Servers {
			if status, err := s.Status(); err == nil && status.Mode != "follower" && status.Zxid >= newest {
				leader, newest = s, status.Zxid
			}
		}
		if leader == nil {
			return errors.New("no server leads")
		}
		return nil
	})
	return leader, err
}

// Close kills the ensemble and deletes its files.
func (z *ZooKeeper) Close() {
	z.Kill()
	for _, l := range z.peers {
		l.quorum.Close()
		l.election.Close()
	}
	_ = os.RemoveAll(z.dir)
}
