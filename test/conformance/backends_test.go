package conformance

import (
	"cmp"
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/google/uuid"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/memstore"
	"github.com/zklease/zklease/internal/store/redisstore"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
	"github.com/zklease/zklease/sidecar"
	"github.com/zklease/zklease/sidecar/budget"
	"github.com/zklease/zklease/sidecar/mailbox"
	"github.com/zklease/zklease/test/testbed"
)

// backend is a store, and as much of the operator as it takes to declare locks on it.
type backend interface {
	serves(lock.Type) bool
	// declare adds a lock, changes one, or replaces one that was deleted and has drained.
	declare(def lock.Definition, sharedWith ...string) error
	// close stops a lock's grants, for the reason notReady or else as deleted.
	close(ref lock.Ref, notReady string) error
	places(lock.Ref) ([]lock.Place, error)
	mail(lock.Pod, zkformat.Mail) error
	// serve runs one pod's sidecar until ctx ends.
	serve(ctx context.Context, config sidecar.Config, log *slog.Logger) error
}

// evicting is a backend from which a place can vanish behind its pod's back.
type evicting interface {
	evict(lock.Ref, []lock.Place) error
}

var (
	backends map[string]backend
	ensemble *zooKeeper
)

func TestMain(m *testing.M) {
	// The tests mostly wait.
	_ = flag.Set("test.parallel", "16")
	var err error
	ensemble, err = startZooKeeper()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	defer ensemble.stop()
	server, err := testbed.StartRedis(testbed.RedisOptions{})
	if err != nil {
		panic(err)
	}
	defer server.Close()
	backends = map[string]backend{
		"memory":    memory{memstore.New(sessionTimeout), &sync.Map{}},
		"zookeeper": ensemble,
		"redis":     redis{ensemble, redisstore.NewClient(lock.Redis{Addresses: server.Addr})},
	}
	m.Run()
}

// sessionTimeout is long, so that a busy machine loses no lease.
const sessionTimeout = 30 * time.Second

type memory struct {
	locks *memstore.Locks
	// readers has each pod's *mailbox.Reader.
	readers *sync.Map
}

func (memory) serves(lock.Type) bool { return true }

func (m memory) declare(def lock.Definition, sharedWith ...string) error {
	return m.locks.Declare(def, sharedWith...)
}

func (m memory) close(ref lock.Ref, notReady string) error {
	m.locks.Close(ref, notReady)
	return nil
}

func (m memory) places(ref lock.Ref) ([]lock.Place, error) {
	sample, err := m.locks.Store(lock.Pod{}).Survey(context.Background(), &lock.Definition{Ref: ref}, "")
	return sample.Places, err
}

func (m memory) mail(pod lock.Pod, mail zkformat.Mail) error {
	reader, _ := m.readers.Load(pod)
	reader.(*mailbox.Reader).Read(mail)
	return nil
}

func (m memory) serve(ctx context.Context, config sidecar.Config, log *slog.Logger) error {
	store := m.locks.Store(config.Pod)
	server := sidecar.NewServer(store, store, config.Pod, config.Listen, budget.DefaultMemoryLimit, log)
	m.readers.Store(config.Pod, &mailbox.Reader{Leases: server.Leases})
	return server.Serve(ctx, server.API, config.MetricsListen)
}

type zooKeeper struct {
	config zksession.Config
	keeper *zksession.Keeper
	stop   func()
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
		stop:   func() { cancel(); ensemble.Close() },
	}
	if z.keeper, err = zksession.NewKeeper(z.config); err == nil {
		go z.keeper.Run(ctx)
		err = z.withSession(func(session *zksession.Session) error { return session.Ensure(zkformat.Serving, everyone, everyone) })
	}
	if err != nil {
		z.stop()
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
		if def.UID = p.UID; p.UID == "" || p.Closed {
			def.UID = uuid.NewString()
		}
		p.Definition, p.SharedWith = def, sharedWith
	})
}

func (z *zooKeeper) close(ref lock.Ref, notReady string) error {
	return z.revise(ref, func(p *zkformat.Published) { p.Closed, p.NotReady = true, notReady })
}

func (z *zooKeeper) places(ref lock.Ref) (places []lock.Place, err error) {
	err = z.withSession(func(session *zksession.Session) error {
		data, _, err := session.Get(zkformat.DefinitionPath(ref))
		published, decodeErr := zkformat.DecodePublished(data)
		if err := cmp.Or(err, decodeErr); err != nil {
			return err
		}
		sample, err := zktree.Survey(context.Background(), session, published, []string{""}, 100)
		places = sample.Places
		return err
	})
	return places, err
}

func (z *zooKeeper) evict(_ lock.Ref, places []lock.Place) error {
	var ops []zksession.Op
	for _, place := range places {
		ops = append(ops, zksession.Delete(place.IDs[0], zksession.AnyVersion))
	}
	return z.write(ops...)
}

func (z *zooKeeper) write(ops ...zksession.Op) error {
	return z.withSession(func(session *zksession.Session) error {
		_, err := session.Write(ops...)
		return err
	})
}

func allowMailboxes(session *zksession.Session, namespace string) error {
	_, err := session.Write(zksession.Create(zkformat.MailboxesDir(namespace), zkformat.EncodeMailboxACL(everyone), everyone, 0))
	if errors.Is(err, zk.ErrNodeExists) {
		return nil
	}
	return err
}

func (z *zooKeeper) mailboxes(pod lock.Pod) (names []string, err error) {
	err = z.withSession(func(session *zksession.Session) error {
		names, _, err = session.Children(zkformat.MailboxesDir(pod.Namespace))
		return err
	})
	return slices.DeleteFunc(names, func(name string) bool { return !zkformat.IsMailboxOf(name, pod) }), err
}

func (z *zooKeeper) mail(pod lock.Pod, mail zkformat.Mail) error {
	names, err := z.mailboxes(pod)
	if len(names) != 1 {
		return fmt.Errorf("the pod has the mailboxes %v (%w)", names, err)
	}
	return z.write(zksession.Set(zkformat.MailboxesDir(pod.Namespace)+"/"+names[0], mail.Encode(), zksession.AnyVersion))
}

func (z *zooKeeper) revise(ref lock.Ref, change func(*zkformat.Published)) error {
	return z.withSession(func(session *zksession.Session) error {
		published, version := &zkformat.Published{Path: zkformat.DefaultPath(ref), ACL: everyone}, int32(zktree.Unpublished)
		data, stat, err := session.Get(zkformat.DefinitionPath(ref))
		if err == nil {
			version = stat.Version
			published, err = zkformat.DecodePublished(data)
		} else if errors.Is(err, zk.ErrNoNode) {
			err = errors.Join(session.Ensure(published.Path, everyone, everyone), session.Ensure(zkformat.DefinitionsDir(ref.Namespace), everyone, everyone), allowMailboxes(session, ref.Namespace))
		}
		if err != nil {
			return err
		}
		change(published)
		return zktree.Publish(session, published, version, everyone)
	})
}

func (z *zooKeeper) serve(ctx context.Context, config sidecar.Config, log *slog.Logger) error {
	config.ZooKeeper = z.config
	return sidecar.Run(ctx, config, log)
}

// redis keeps only its definitions in ZooKeeper.
type redis struct {
	*zooKeeper
	client *redisstore.Client
}

func (redis) serves(kind lock.Type) bool { return kind == lock.Mutex || kind == lock.ReentrantMutex }

func (r redis) declare(def lock.Definition, sharedWith ...string) error {
	// Tests of a multi-lock add locks of other types, so their leases span both stores.
	if r.serves(def.Type) {
		def.Redis = &r.client.Server
	}
	return r.zooKeeper.declare(def, sharedWith...)
}

func (r redis) places(ref lock.Ref) ([]lock.Place, error) {
	sample, err := r.client.Survey(context.Background(), &lock.Definition{Ref: ref}, "")
	return sample.Places, err
}

func (r redis) evict(ref lock.Ref, places []lock.Place) error {
	return r.client.Evict(context.Background(), &lock.Definition{Ref: ref}, places)
}
