package interop

import (
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/test/testbed"
)

func TestKazooSharesAMutex(t *testing.T) {
	t.Parallel()
	p := newPlace(t).open(t, mutex)
	kazoo := p.kazoo(t)
	handOver(t, p, 1, kazoo, p.sidecar(podA))
	handOver(t, p, 1, p.sidecar(podA), kazoo)
	contend(t, 1, user{kazoo, 1}, user{p.kazoo(t), 1}, user{p.sidecar(podA), 1}, user{p.sidecar(podA), 1}, user{p.sidecar(podB), 1})
	p.awaitQueue(t, 0, 0)
}

func TestGoZooKeeperSharesAMutex(t *testing.T) {
	t.Parallel()
	p := newPlace(t).open(t, mutex)
	handOver(t, p, 1, p.goZooKeeper, p.sidecar(podA))
	handOver(t, p, 1, p.sidecar(podA), p.goZooKeeper)
	contend(t, 1, user{p.goZooKeeper, 1}, user{p.goZooKeeper, 1}, user{p.sidecar(podA), 1}, user{p.sidecar(podA), 1}, user{p.sidecar(podB), 1})
	p.awaitQueue(t, 0, 0)
}

// A Curator client with an ACLProvider makes such nodes.
func TestAHolderWhoseNodeWeCannotReadIsWaitedFor(t *testing.T) {
	t.Parallel()
	p := newPlace(t).open(t, mutex)
	node, err := plain.CreateProtectedEphemeralSequential(p.path+"/lock-", nil, zk.DigestACL(zk.PermAll, "theirs", "secret"))
	testbed.Must(t, err)
	p.sidecar(podA).isKeptOut(t)
	next := p.sidecar(podA).queue(t)
	p.awaitQueue(t, 1, 1)
	testbed.Must(t, plain.Delete(node, -1))
	next.granted()()
}
