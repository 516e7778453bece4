package interop

import "testing"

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
