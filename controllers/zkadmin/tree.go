// Package zkadmin is the operator's work in ZooKeeper. It makes, repairs, reads and
// removes what package zkformat describes, and never talks to Kubernetes.
package zkadmin

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-zookeeper/zk"
	"github.com/google/uuid"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// Config says whose tree it is.
type Config struct {
	// Key is the master key. The session must have the operator's credentials from it.
	Key []byte
	// Sealed keeps everyone else from creating nodes outside the locks that admit them.
	Sealed bool
}

// Tree is zklease's tree, from one takeover until the next or the end of the session.
type Tree struct {
	// Identity is random, and made with the root: another one means that the data was lost.
	Identity string
	// PublishedOffset is the highest token offset of the definitions that were there at the takeover.
	PublishedOffset int64
	// Disturbed closes when another operator takes over, the root goes, the connection is made anew, or the session ends.
	Disturbed <-chan struct{}

	session  *zksession.Session
	config   Config
	operator zk.ACL
	// fence guards every write after the takeover, and fails once another operator has taken over.
	fence zksession.Op
	// watched counts the reads that the locks' views keep, and unwatched paces the others.
	watched   atomic.Int64
	unwatched *rate.Limiter
	// namespacesKept has the namespaces whose nodes have been found in order.
	namespacesKept sync.Map

	mu    sync.Mutex
	locks map[lock.Ref]*Lock
	claims
}

type rootData struct {
	Format   int    `json:"format"`
	Identity string `json:"identity"`
}

// TakeOver makes the tree if it is missing, and shuts out every earlier operator.
// It calls stillLeader between reading the root's version and raising it, so that
// an operator that was deposed cannot shut out its successor.
func TakeOver(session *zksession.Session, config Config, stillLeader func() error) (*Tree, error) {
	t := &Tree{
		session:   session,
		config:    config,
		operator:  zkformat.Allow(zkformat.OperatorCredentials(config.Key), zk.PermAll),
		locks:     map[lock.Ref]*Lock{},
		claims:    claims{byRef: map[lock.Ref]claim{}, declared: map[string]lock.Ref{}},
		unwatched: rate.NewLimiter(unwatchedRate, pageSize),
	}
	data, stat, err := t.readRoot()
	if err != nil {
		return nil, err
	}
	if err := stillLeader(); err != nil {
		return nil, err
	}
	var root rootData
	if json.Unmarshal(data, &root) != nil || root.Identity == "" {
		root.Identity = uuid.NewString()
	}
	root.Format, t.Identity = lock.Format, root.Identity
	if data, err = json.Marshal(root); err != nil {
		return nil, err
	}
	results, err := session.Write(zksession.Set(zkformat.Root, data, stat.Version))
	if err != nil {
		return nil, err
	}
	t.fence = zksession.Check(zkformat.Root, results[0].Stat.Version)
	if _, stat, t.Disturbed, err = session.WatchData(zkformat.Root); err != nil {
		return nil, err
	}
	if stat.Mzxid != results[0].Stat.Mzxid {
		return nil, zk.ErrBadVersion
	}
	for _, step := range []func() error{t.sealEnsemble, t.keepTop, t.loadClaims} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	return t, nil
}

func (t *Tree) readRoot() ([]byte, *zk.Stat, error) {
	acl, _, err := t.session.ACL(zkformat.Root)
	if errors.Is(err, zk.ErrNoNode) {
		if err = t.session.Ensure(zkformat.Root, t.private(), t.passage()); errors.Is(err, zk.ErrNoAuth) {
			return nil, nil, report.Refuse(v1alpha1.ReasonForeignRoot,
				"ZooKeeper does not let the operator create %s: give it credentials that may, or a chroot of its own", zkformat.Root)
		}
		if err != nil {
			return nil, nil, err
		}
		acl, _, err = t.session.ACL(zkformat.Root)
	}
	if errors.Is(err, zk.ErrNoAuth) || err == nil && !t.made(acl) {
		return nil, nil, report.Refuse(v1alpha1.ReasonForeignRoot,
			"%s in ZooKeeper is not this operator's: restore the Secret zklease-state that it was made with, or give this installation a chroot of its own", zkformat.Root)
	}
	if err != nil {
		return nil, nil, err
	}
	return t.session.Get(zkformat.Root)
}

func (t *Tree) keepTop() error {
	return errors.Join(t.keep(zkformat.Root, t.private()), t.keep(zkformat.Namespaces, t.private()))
}

// sealEnsemble closes the nodes under which anyone may create on a new ensemble.
func (t *Tree) sealEnsemble() error {
	if !t.config.Sealed {
		return nil
	}
	for _, node := range []string{"/", "/zookeeper", "/zookeeper/quota"} {
		err := t.setACL(node, t.passage())
		if errors.Is(err, zk.ErrNoAuth) {
			return report.Refuse(v1alpha1.ReasonForeignRoot, "someone else has sealed %s in ZooKeeper: if the ensemble is shared, do not pass --own-ensemble", node)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Epoch returns the number of ZooKeeper's current leader.
func (t *Tree) Epoch() (int64, error) {
	results, err := t.session.Write(t.fence, zksession.Set(zkformat.Namespaces, nil, zksession.AnyVersion))
	if err != nil {
		return 0, err
	}
	return zkformat.Epoch(results[1].Stat.Mzxid), nil
}

// Serve tells sidecars that a lock with no definition does not exist. The channel closes if that marker is disturbed.
func (t *Tree) Serve() (<-chan struct{}, error) {
	if err := t.keep(zkformat.Serving, t.passage()); err != nil {
		return nil, err
	}
	_, _, changed, err := t.session.WatchData(zkformat.Serving)
	return changed, err
}

// Suspend stops sidecars from joining any queue until its lock is published again.
func (t *Tree) Suspend() error {
	if err := t.remove(zkformat.Serving); err != nil {
		return err
	}
	return inParallel(t.Claimants(), func(ref lock.Ref) error {
		stamps, _, err := t.session.Children(zkformat.DefinitionPath(ref))
		for _, stamp := range stamps {
			err = errors.Join(err, t.remove(zkformat.DefinitionPath(ref)+"/"+stamp))
		}
		return err
	})
}

// Reachable reports whether the tree's session is connected.
func (t *Tree) Reachable() bool { return t.session.Unreachable() == nil }

// IsTransient reports whether an error came of a race or a broken connection, so that another try may succeed.
func IsTransient(err error) bool {
	return isAny(err, zk.ErrNoNode, zk.ErrNodeExists, zk.ErrBadVersion, zk.ErrNotEmpty, zksession.ErrUnknownOutcome, zksession.ErrEnded)
}

func (t *Tree) write(ops ...zksession.Op) error {
	_, err := t.session.Write(append(ops, t.fence)...)
	return err
}

// remove deletes a node if it exists.
func (t *Tree) remove(node string) error {
	return ignore(t.write(zksession.Delete(node, zksession.AnyVersion)), zk.ErrNoNode)
}

func isAny(err error, kinds ...error) bool {
	return slices.ContainsFunc(kinds, func(kind error) bool { return errors.Is(err, kind) })
}

func ignore(err error, kinds ...error) error {
	if isAny(err, kinds...) {
		return nil
	}
	return err
}

// inParallel stops at the first failure.
func inParallel[T any](items []T, do func(T) error) error {
	group, ctx := errgroup.WithContext(context.Background())
	group.SetLimit(16)
	for _, item := range items {
		if ctx.Err() != nil {
			break
		}
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
