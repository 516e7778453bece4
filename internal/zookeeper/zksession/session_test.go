package zksession_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

var (
	zooKeeper *testbed.ZooKeeper
	anyone    = zk.WorldACL(zk.PermAll)
)

func TestMain(m *testing.M) {
	var err error
	if zooKeeper, err = testbed.StartZooKeeper(testbed.ZooKeeperOptions{MaxSession: 30 * time.Second}); err != nil {
		log.Fatal(err)
	}
	defer zooKeeper.Close()
	m.Run()
}

// configFor gives each test a chroot of its own.
func configFor(t *testing.T, address string, timeout time.Duration) zksession.Config {
	return zksession.Config{Connect: fmt.Sprintf("%s/%s-%p", address, t.Name(), t), Timeout: timeout, TickTime: zooKeeper.Tick}
}

func open(t *testing.T, address string, timeout time.Duration) *zksession.Session {
	t.Helper()
	session, err := zksession.Open(t.Context(), configFor(t, address, timeout))
	testbed.Must(t, err)
	t.Cleanup(session.Close)
	testbed.Must(t, session.Ensure("/", anyone, anyone))
	return session
}

// pair returns a session behind a proxy, and one that sees the truth.
func pair(t *testing.T, timeout time.Duration) (proxy *testbed.Proxy, proxied, direct *zksession.Session) {
	t.Parallel()
	proxy = testbed.NewProxy(t, zooKeeper.ConnectString())
	return proxy, open(t, proxy.Addr(), timeout), open(t, zooKeeper.ConnectString(), 30*time.Second)
}

func write(t *testing.T, session *zksession.Session, op zksession.Op) {
	t.Helper()
	_, _, err := session.WriteSurely(op)
	testbed.Must(t, err)
}

func await(t *testing.T, what string, signal <-chan struct{}) {
	t.Helper()
	select {
	case <-signal:
	case <-time.After(testbed.Patience):
		t.Fatalf("gave up waiting for %s", what)
	}
}

func TestValidityEndsBeforeTheNodeGoes(t *testing.T) {
	proxy, holder, observer := pair(t, 4*time.Second)
	write(t, holder, zksession.Create("/held", nil, anyone, zk.FlagEphemeral))
	holder.Pin()
	_, _, gone, err := observer.WatchData("/held")
	testbed.Must(t, err)

	promisedUntil := time.Now().Add(holder.ValidFor())
	proxy.Drop()
	await(t, "the node to go", gone)
	if early := time.Until(promisedUntil); early > 0 || holder.ValidFor() != 0 {
		t.Fatalf("the node went %v before the promised time, with %v of validity left", early, holder.ValidFor())
	}

	proxy.Heal()
	if _, err := holder.Write(zksession.Create("/late", nil, anyone, 0)); !errors.Is(err, zksession.ErrEnded) {
		t.Fatalf("a write after the end gave %v", err)
	}
}

func TestCloseKeepsPinnedNodesUntilTheSessionExpires(t *testing.T) {
	_, pinned, observer := pair(t, 30*time.Second)
	idle := open(t, zooKeeper.ConnectString(), 30*time.Second)
	write(t, pinned, zksession.Create("/pinned", nil, anyone, zk.FlagEphemeral))
	write(t, idle, zksession.Create("/idle", nil, anyone, zk.FlagEphemeral))
	pinned.Pin()
	pinned.Close()
	idle.Close()
	testbed.Eventually(t, func() error {
		if names, _, err := observer.Children("/"); err != nil || len(names) != 1 || names[0] != "pinned" {
			return fmt.Errorf("the nodes are %v (%w), want only the pinned one", names, err)
		}
		return nil
	})
}

func TestLostReplyIsAnUnknownOutcome(t *testing.T) {
	proxy, session, _ := pair(t, 30*time.Second)
	proxy.LoseReply("/unanswered")
	if _, err := session.Write(zksession.Create("/unanswered", nil, anyone, zk.FlagEphemeral)); !errors.Is(err, zksession.ErrUnknownOutcome) {
		t.Fatalf("got %v, want an unknown outcome", err)
	}
	testbed.Must(t, session.Barrier())
	_, stat, err := session.Get("/unanswered")
	if err != nil || stat.EphemeralOwner != session.ID() {
		t.Fatalf("the node is %+v (%v), want it owned by the session", stat, err)
	}
}

func TestWatchSeesAChangeMadeWhileDisconnected(t *testing.T) {
	proxy, session, other := pair(t, 30*time.Second)
	write(t, other, zksession.Create("/watched", nil, anyone, 0))

	// Answers to other requests move the client's zxid on, which must not hide the change.
	ctx, stop := context.WithCancel(t.Context())
	var traffic sync.WaitGroup
	defer traffic.Wait()
	defer stop()
	for range 4 {
		traffic.Go(func() {
			for err := error(nil); err == nil; {
				err = errors.Join(session.Sync(), ctx.Err())
			}
		})
	}
	for range 15 {
		_, _, changed, err := session.WatchData("/watched")
		testbed.Must(t, err)
		proxy.Refuse()
		write(t, other, zksession.Set("/watched", nil, zksession.AnyVersion))
		proxy.Heal()
		await(t, "the watch to fire", changed)
	}
	testbed.Must(t, context.Cause(session.Context()))
}

func TestWaitersShareOneWatch(t *testing.T) {
	_, session, _ := pair(t, 30*time.Second)
	_, _, first, _ := session.WatchChildren("/")
	_, _, second, _ := session.WatchChildren("/")
	if first != second {
		t.Fatal("two waiters on one path got a watch each")
	}
	write(t, session, zksession.Create("/child", nil, anyone, 0))
	await(t, "the shared watch", second)

	_, _, third, _ := session.WatchChildren("/")
	session.Close()
	await(t, "the end of the session to fire the watch", third)
}

func TestCreationIsSeenWhetherItComesBeforeTheWatchOrAfter(t *testing.T) {
	_, session, other := pair(t, 30*time.Second)
	after, err := session.WatchCreation("/late")
	testbed.Must(t, err)
	write(t, other, zksession.Create("/late", nil, anyone, 0))
	await(t, "the creation", after)
	before, err := session.WatchCreation("/late")
	testbed.Must(t, err)
	await(t, "a node that exists", before)
}

func TestClampedTimeoutIsObeyed(t *testing.T) {
	_, session, _ := pair(t, time.Minute)
	testbed.Must(t, session.Barrier())
	session.Pin()
	if session.Timeout() != 30*time.Second || session.ValidFor() >= 30*time.Second {
		t.Fatalf("the timeout is %v and the validity %v, though the server allows 30s", session.Timeout(), session.ValidFor())
	}
}

func TestOpenPassesOverSilentAndUnknownHosts(t *testing.T) {
	t.Parallel()
	silent := testbed.NewProxy(t, zooKeeper.ConnectString())
	silent.Drop()
	// The resolver refuses this name without asking anyone.
	const unresolvable = "no..such:2181"
	for range 3 {
		open(t, strings.Join([]string{silent.Addr(), unresolvable, zooKeeper.ConnectString()}, ","), 6*time.Second)
	}
}

func TestKeeperReplacesAnEndedSession(t *testing.T) {
	t.Parallel()
	proxy := testbed.NewProxy(t, zooKeeper.ConnectString())
	keeper, err := zksession.NewKeeper(configFor(t, proxy.Addr(), 3*time.Second))
	testbed.Must(t, err)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { keeper.Run(t.Context()) })

	first, err := keeper.Await(t.Context())
	testbed.Must(t, err)
	firstID := first.ID()
	proxy.Refuse()
	await(t, "the session to end", first.Context().Done())
	if _, err := keeper.Current(); err == nil || !strings.Contains(err.Error(), proxy.Addr()) {
		t.Fatalf("got %v, want an error that names the server", err)
	}
	proxy.Heal()
	second, err := keeper.Await(t.Context())
	if err != nil || second.ID() == firstID {
		t.Fatalf("got the same session, or %v", err)
	}
}

func TestHeartbeatsPassAnyAmountOfWork(t *testing.T) {
	_, session, _ := pair(t, 4*time.Second)
	write(t, session, zksession.Create("/large", make([]byte, 700<<10), anyone, zk.FlagEphemeral))
	session.Pin()
	// There are always thousands of reads waiting, for longer than the session would last unconfirmed.
	end := time.Now().Add(5 * time.Second)
	var readers sync.WaitGroup
	defer readers.Wait()
	defer session.Close()
	for range 8000 {
		readers.Go(func() {
			for err := error(nil); err == nil; {
				_, _, err = session.Get("/large")
			}
		})
	}
	testbed.Eventually(t, func() error {
		if left := session.ValidFor(); left == 0 {
			t.Fatal(context.Cause(session.Context()))
		} else if time.Now().Add(left).Before(end) {
			return errors.New("not renewed yet")
		}
		return nil
	})
}
