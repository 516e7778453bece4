package tree

import (
	"errors"
	"maps"
	"path"
	"slices"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zksession"
)

// view is a zktree.Reader that watches what it reads, and reads a node again
// only once its watch has fired. A watch fires once, so however hot a lock is,
// it costs ZooKeeper a notice and a read for each node that a sample sees change.
type view struct {
	session *zksession.Session

	mu    sync.Mutex
	reads map[readKey]*read
}

type readKey struct {
	node     string
	children bool
}

type read struct {
	data    []byte
	names   []string
	stat    *zk.Stat
	changed <-chan struct{}
	// foreign is set on a listing once its node is known not to be zklease's.
	foreign bool
}

func (r *read) outdated() bool { return timing.Fired(r.changed) }

func (v *view) recall(key readKey, fetch func(*read) error) (*read, error) {
	v.mu.Lock()
	known := v.reads[key]
	v.mu.Unlock()
	if known != nil && !known.outdated() {
		return known, nil
	}
	fresh := &read{}
	if err := fetch(fresh); err != nil {
		return &read{}, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.reads[key] = fresh
	return fresh, nil
}

// listing takes a node that a foreign client has hidden for a missing one.
func (v *view) listing(node string) (*read, error) {
	return v.recall(readKey{node: node, children: true}, func(r *read) (err error) {
		if r.names, r.stat, r.changed, err = v.session.WatchChildren(node); errors.Is(err, zk.ErrNoAuth) {
			return zk.ErrNoNode
		}
		return err
	})
}

func (v *view) Children(node string) ([]string, *zk.Stat, error) {
	r, err := v.listing(node)
	return slices.Clone(r.names), r.stat, err
}

// Get dates a node that a foreign client has hidden from when its queue was listed.
// Dating it anew at each sample would make every status differ from the last.
func (v *view) Get(node string) ([]byte, *zk.Stat, error) {
	r, err := v.recall(readKey{node: node}, func(r *read) (err error) {
		if r.data, r.stat, r.changed, err = v.session.WatchData(node); errors.Is(err, zk.ErrNoAuth) {
			var parent *read
			parent, err = v.listing(path.Dir(node))
			r.stat, r.changed = &zk.Stat{Ctime: time.Now().UnixMilli()}, parent.changed
		}
		return err
	})
	return r.data, r.stat, err
}

// compact lets go of the nodes that have changed or gone.
func (v *view) compact() {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.reads, func(_ readKey, r *read) bool { return r.outdated() })
}
