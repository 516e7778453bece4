package commands

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
	"github.com/zklease/zklease/test/testbed"
)

const sessionTimeout = 6 * time.Second

// ensemble is a ZooKeeper with the lock db, under a chroot for each test.
type ensemble struct{ *testbed.ZooKeeper }

// pods starts a holder whose link to ZooKeeper can be broken, and another pod.
func (z ensemble) pods(t *testing.T) (holder *testbed.Sidecar, link *testbed.Proxy, other *testbed.Sidecar) {
	chroot := "/" + lock.EscapeKey(t.Name())
	keeper, err := zksession.NewKeeper(zksession.Config{Connect: z.ConnectString() + chroot, Timeout: time.Minute, TickTime: z.Tick, Log: slog.New(slog.DiscardHandler)})
	testbed.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	go keeper.Run(ctx)
	session, err := keeper.Await(ctx)
	testbed.Must(t, err)
	ref, all := lock.Ref{Namespace: "default", Name: "db"}, zk.WorldACL(zk.PermAll)
	db := zkformat.Published{Definition: lock.Definition{Ref: ref, UID: "1", Type: lock.Mutex}, Path: zkformat.DefaultPath(ref), ACL: all}
	testbed.Must(t, errors.Join(session.Ensure(zkformat.Serving, all, all), session.Ensure(db.Path, all, all),
		session.Ensure(zkformat.DefinitionsDir(ref.Namespace), all, all), zktree.Publish(session, &db, zktree.Unpublished, all)))

	link = testbed.NewProxy(t, z.Servers[0].Addr)
	return testbed.NewSidecar(t, testbed.SidecarOptions{ZooKeeper: link.Addr() + chroot, Tick: z.Tick, SessionTimeout: sessionTimeout}), link,
		testbed.NewSidecar(t, testbed.SidecarOptions{ZooKeeper: z.ConnectString() + chroot, Tick: z.Tick})
}

func TestOnZooKeeper(t *testing.T) {
	t.Parallel()
	z := ensemble{testbed.NewZooKeeper(t, testbed.ZooKeeperOptions{})}

	for name, fault := range map[string]func(*testbed.Sidecar, *testbed.Proxy){
		"during a partition":          func(_ *testbed.Sidecar, link *testbed.Proxy) { link.Drop() },
		"while its sidecar is frozen": func(s *testbed.Sidecar, _ *testbed.Proxy) { s.Freeze() },
		"when its sidecar is killed":  func(s *testbed.Sidecar, _ *testbed.Proxy) { s.Kill() },
	} {
		t.Run("a command that ignores SIGTERM "+name+" is dead before the next holder starts", func(t *testing.T) {
			t.Parallel()
			holder, link, other := z.pods(t)
			c := start(t, holder.API, script(stubborn, "--kill-after", "1h")...).prints("ready")
			granted := c.successor(other.API)
			fault(holder, link)
			granted()
			c.exits(76).prints("terminated")
		})
	}

	t.Run("a command outlasts its first validity and a broken connection", func(t *testing.T) {
		t.Parallel()
		holder, link, other := z.pods(t)
		c := prepare(t, holder.API, script("echo ready; cat")...)
		input, err := c.StdinPipe()
		testbed.Must(t, err)
		c.start().prints("ready")
		link.Reset()
		if reply := other.Acquire(t.Context(), "db", "wait="+sessionTimeout.String()); reply.Code != "busy" {
			t.Fatalf("another pod got %v", reply)
		}
		input.Close()
		c.exits(0)
	})

	t.Run("a waiter says that ZooKeeper is out of reach", func(t *testing.T) {
		t.Parallel()
		holder, link, _ := z.pods(t)
		link.Refuse()
		link.Reset()
		patient, hurried := start(t, holder.API, script("echo ran")...), start(t, holder.API, script("echo ran", "--skip-if-busy")...)
		patient.says("waiting for db: cannot reach ZooKeeper")
		hurried.exits(69).says("cannot reach ZooKeeper")
		link.Heal()
		patient.exits(0).prints("ran")
	})
}

func TestAWaitEndsThoughTheSidecarHasFrozen(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.Freeze()
	awaitStopped(t, s.Pid())
	start(t, s.API, script("echo ran", "--wait", "1s")...).exits(69).says("may have frozen")
}
