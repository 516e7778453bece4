package zkstore_test

import (
	"context"
	"fmt"
	"log"
	"log/slog"
	"path"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/google/uuid"
	"go.uber.org/goleak"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/zkstore"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
	"github.com/zklease/zklease/test/testbed"
)

var (
	zooKeeper *testbed.ZooKeeper
	anyone    = zk.WorldACL(zk.PermAll)
)

func TestMain(m *testing.M) {
	var err error
	if zooKeeper, err = testbed.StartZooKeeper(testbed.ZooKeeperOptions{}); err != nil {
		log.Fatal(err)
	}
	before := goleak.IgnoreCurrent()
	m.Run()
	// The ZooKeeper client takes a second or two to notice that it was closed.
	err = testbed.Poll(func() error { return goleak.Find(before) })
	zooKeeper.Close()
	if err != nil {
		log.Fatal(err)
	}
}

// tree is one published lock, in a chroot of its own.
type tree struct {
	*testing.T
	zkformat.Published
	chroot string
	admin  *zksession.Session
}

func newTree(t *testing.T, def lock.Definition) *tree {
	t.Parallel()
	def.Ref, def.UID = lock.Ref{Namespace: "default", Name: "it"}, "first"
	tr := &tree{T: t, chroot: "/" + uuid.NewString(), Published: zkformat.Published{Definition: def, Path: "/it", ACL: anyone}}
	var err error
	tr.admin, err = zksession.Open(t.Context(), tr.config(zooKeeper.ConnectString()))
	testbed.Must(t, err)
	t.Cleanup(tr.admin.Close)
	for _, node := range []string{zkformat.Serving, zkformat.DefinitionsDir("default"), tr.Path} {
		testbed.Must(t, tr.admin.Ensure(node, anyone, anyone))
	}
	testbed.Must(t, zktree.Publish(tr.admin, &tr.Published, zktree.Unpublished, anyone))
	return tr
}

func (tr *tree) config(address string) zksession.Config {
	return zksession.Config{Connect: address + tr.chroot, Timeout: 30 * time.Second, TickTime: zooKeeper.Tick}
}

type pod struct {
	*zkstore.Catalog
	*zkstore.Queue
	*tree
	link *testbed.Proxy
}

func (tr *tree) newPod(name string) *pod {
	link := testbed.NewProxy(tr, zooKeeper.ConnectString())
	keeper, err := zksession.NewKeeper(tr.config(link.Addr()))
	testbed.Must(tr, err)
	catalog, queue := zkstore.New(keeper, lock.Pod{Namespace: "default", Name: name}, slog.New(slog.DiscardHandler))
	var running sync.WaitGroup
	tr.Cleanup(running.Wait)
	running.Go(func() { queue.Run(tr.Context()) })
	return &pod{Catalog: catalog, Queue: queue, tree: tr, link: link}
}

func (p *pod) acquire(ctx context.Context, claim lock.Claim) (grant lock.Grant, err error) {
	ctx, cancel := context.WithTimeout(ctx, testbed.Patience)
	defer cancel()
	if claim.Lock, err = p.Definition(ctx, p.Ref); err != nil {
		return nil, err
	}
	return p.Acquire(ctx, p.complete(claim))
}

// complete adds what the lease table would.
func (p *pod) complete(claim lock.Claim) lock.Claim {
	claim.Current = func(ctx context.Context) (*lock.Definition, error) { return p.Definition(ctx, p.Ref) }
	if callers := (&lock.Callers{Front: []lock.Caller{{}}}); claim.Callers == nil {
		claim.Callers = func() *lock.Callers { return callers }
	}
	return claim
}

func (p *pod) occupancy() (lock.Occupancy, error) {
	def, err := p.Definition(p.Context(), p.Ref)
	if err != nil {
		return lock.Occupancy{}, err
	}
	sample, err := p.Survey(p.Context(), def, "")
	return sample.Occupancy(), err
}

func (p *pod) mustAcquire(claim lock.Claim) lock.Grant {
	p.Helper()
	grant, err := p.acquire(p.Context(), claim)
	testbed.Must(p, err)
	return grant
}

// queue starts an acquire, and returns a function that waits for its outcome.
func (p *pod) queue(claim lock.Claim) func() (lock.Grant, error) {
	outcome := sync.OnceValues(func() (lock.Grant, error) { return p.acquire(p.Context(), claim) })
	go func() { _, _ = outcome() }()
	return outcome
}

// awaitChildren waits until a node has that many, and returns their paths.
func (tr *tree) awaitChildren(parent string, count int) (paths []string) {
	tr.Helper()
	testbed.Eventually(tr, func() (err error) {
		if paths, _, err = tr.admin.Children(parent); err == nil && len(paths) != count {
			return fmt.Errorf("%s has %v, want %d children", parent, paths, count)
		}
		return err
	})
	for i, name := range paths {
		paths[i] = path.Join(parent, name)
	}
	return paths
}

func (tr *tree) delete(node string) {
	tr.Helper()
	_, err := tr.admin.Write(zksession.Delete(node, zksession.AnyVersion))
	testbed.Must(tr, err)
}
