package conformance

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/google/uuid"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/memstore"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
	"github.com/zklease/zklease/sidecar"
	"github.com/zklease/zklease/sidecar/budget"
	"github.com/zklease/zklease/test/testbed"
)

// backend is a store, and as much of the operator as it takes to declare locks on it.
type backend interface {
	serves(lock.Type) bool
	// declare adds a lock, changes one, or replaces one that was deleted and has drained.
	declare(def lock.Definition, sharedWith ...string) error
	delete(lock.Ref) error
	// serve runs one pod's sidecar until ctx ends.
	serve(ctx context.Context, pod lock.Pod, listen string, log *slog.Logger) error
}

var backends map[string]backend

func TestMain(m *testing.M) {
	ensemble, err := startZooKeeper()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer ensemble.close()
	server, err := testbed.StartRedis(testbed.RedisOptions{})
	if err != nil {
		panic(err)
	}
	defer server.Close()
	backends = map[string]backend{
		"memory":    memory{memstore.New(sessionTimeout)},
		"zookeeper": ensemble,
		"redis":     redis{ensemble, &lock.Redis{Addresses: server.Addr}},
	}
	m.Run()
}

// sessionTimeout is long, so that a busy machine loses no lease.
const sessionTimeout = 30 * time.Second

type memory struct{ locks *memstore.Locks }

func (memory) serves(lock.Type) bool { return true }

func (m memory) declare(def lock.Definition, sharedWith ...string) error {
	return m.locks.Declare(def, sharedWith...)
}

func (m memory) delete(ref lock.Ref) error {
	m.locks.Delete(ref)
	return nil
}

func (m memory) serve(ctx context.Context, pod lock.Pod, listen string, log *slog.Logger) error {
	server := sidecar.NewServer(m.locks.Store(pod), pod, listen, budget.DefaultMemoryLimit, log)
	return server.Serve(ctx, server.API, "")
}

type zooKeeper struct {
	config zksession.Config
	keeper *zksession.Keeper
	close  func()
}

var everyone = zk.WorldACL(zk.PermAll)

func startZooKeeper() (*zooKeeper, error) {
	ensemble, err := testbed.StartZooKeeper(testbed.ZooKeeperOptions{})
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	z := &zooKeeper{
		config: zksession.Config{Connect: ensemble.ConnectString(), Timeout: sessionTimeout, TickTime: ensemble.Tick, Log: slog.New(slog.DiscardHandler)},
		close:  func() { cancel(); ensemble.Close() },
	}
	if z.keeper, err = zksession.NewKeeper(z.config); err == nil {
		go z.keeper.Run(ctx)
		err = z.withSession(func(session *zksession.Session) error { return session.Ensure(zkformat.Serving, everyone, everyone) })
	}
	if err != nil {
		z.close()
	}
	return z, err
}

func (z *zooKeeper) withSession(call func(*zksession.Session) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	defer cancel()
	session, err := z.keeper.Await(ctx)
	if err != nil {
		return err
	}
	return call(session)
}

func (*zooKeeper) serves(lock.Type) bool { return true }

func (z *zooKeeper) declare(def lock.Definition, sharedWith ...string) error {
	return z.revise(def.Ref, func(p *zkformat.Published) {
		if def.UID = p.UID; p.UID == "" || p.Deleting {
			def.UID = uuid.NewString()
		}
		p.Definition, p.SharedWith = def, sharedWith
	})
}

func (z *zooKeeper) delete(ref lock.Ref) error {
	return z.revise(ref, func(p *zkformat.Published) { p.Deleting = true })
}

func (z *zooKeeper) revise(ref lock.Ref, change func(*zkformat.Published)) error {
	return z.withSession(func(session *zksession.Session) error {
		published, version := &zkformat.Published{Path: zkformat.DefaultPath(ref), ACL: everyone}, int32(zktree.Unpublished)
		data, stat, err := session.Get(zkformat.DefinitionPath(ref))
		if err == nil {
			version = stat.Version
			published, err = zkformat.DecodePublished(data)
		} else if errors.Is(err, zk.ErrNoNode) {
			err = errors.Join(session.Ensure(published.Path, everyone, everyone), session.Ensure(zkformat.DefinitionsDir(ref.Namespace), everyone, everyone))
		}
		if err != nil {
			return err
		}
		change(published)
		return zktree.Publish(session, published, version, everyone)
	})
}

func (z *zooKeeper) serve(ctx context.Context, pod lock.Pod, listen string, log *slog.Logger) error {
	return sidecar.Run(ctx, sidecar.Config{Listen: listen, Pod: pod, ZooKeeper: z.config}, log)
}

// redis keeps only its definitions in ZooKeeper.
type redis struct {
	*zooKeeper
	server *lock.Redis
}

func (redis) serves(kind lock.Type) bool { return kind == lock.Mutex || kind == lock.ReentrantMutex }

func (r redis) declare(def lock.Definition, sharedWith ...string) error {
	// Tests of a multi-lock add locks of other types, so their leases span both stores.
	if r.serves(def.Type) {
		def.Redis = r.server
	}
	return r.zooKeeper.declare(def, sharedWith...)
}
