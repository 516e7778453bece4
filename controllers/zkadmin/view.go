package zkadmin

import (
	"errors"
	"path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// maxWatched is how many tickets, permits and keys the operator keeps in memory and watches, over all locks. Large ones count for several.
const maxWatched = 20_000

// view is a zktree.Reader that watches what it reads, and reads a node again
// only once its watch has fired. A watch fires once, so however hot a lock is,
// it costs ZooKeeper a notice and a read for each node that a sample sees change.
//
// A watch cannot be removed, so past maxWatched the nodes that come and go are only read.
type view struct {
	tree *Tree
	// focus is the definition whose nodes are being read.
	focus *zkformat.Published
	// paging means that the lock's keys are read a few at a time, and are not worth watching.
	paging bool
	// missed is set by a read that left no watch.
	missed atomic.Bool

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

// weight is how many nodes of ordinary size it counts for.
func (r *read) weight() int { return 1 + len(r.data)>>10 + len(r.names)/16 }

func (r *read) outdated() bool { return timing.Fired(r.changed) }

// watchRoom is how many more nodes may be watched. Each lock's lasting nodes always are, and have room of their own.
func (t *Tree) watchRoom() int {
	const lastingPerLock = 5
	t.mu.Lock()
	defer t.mu.Unlock()
	return maxWatched + lastingPerLock*len(t.locks) - int(t.watched.Load())
}

// ShedWatches ends the session if it is burdened with watches that only earlier takeovers wanted.
func (t *Tree) ShedWatches() {
	if t.session.Watches()-int(t.watched.Load()) > maxWatched/2 {
		t.session.Close()
	}
}

func (v *view) mayWatch(key readKey) bool {
	switch {
	case v.focus == nil || !Within(key.node, v.focus.Path):
		return true
	case slices.Contains(lastingDirs(v.focus), key.node):
		return !v.paging || !key.children
	}
	return !v.paging && v.tree.watchRoom() > 0
}

func (v *view) cached(key readKey, fetch func(r *read, watch bool) error) (*read, error) {
	v.mu.Lock()
	known := v.reads[key]
	v.mu.Unlock()
	if known != nil && !known.outdated() {
		return known, nil
	}
	fresh := &read{}
	if err := fetch(fresh, v.mayWatch(key)); err != nil {
		return &read{}, err
	}
	if fresh.changed == nil {
		v.missed.Store(true)
		return fresh, nil
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.drop(key)
	v.reads[key] = fresh
	v.tree.watched.Add(int64(fresh.weight()))
	return fresh, nil
}

// drop forgets a read, if it is kept. The caller holds v.mu.
func (v *view) drop(key readKey) {
	if r := v.reads[key]; r != nil {
		delete(v.reads, key)
		v.tree.watched.Add(int64(-r.weight()))
	}
}

// listing takes a node that a foreign client has hidden for a missing one.
func (v *view) listing(node string) (*read, error) {
	return v.cached(readKey{node: node, children: true}, func(r *read, watch bool) (err error) {
		if watch {
			r.names, r.stat, r.changed, err = v.tree.session.WatchChildren(node)
		} else {
			r.names, r.stat, err = v.tree.session.Children(node)
		}
		if errors.Is(err, zk.ErrNoAuth) {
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
	r, err := v.cached(readKey{node: node}, func(r *read, watch bool) (err error) {
		if watch {
			r.data, r.stat, r.changed, err = v.tree.session.WatchData(node)
		} else {
			r.data, r.stat, err = v.tree.session.Get(node)
		}
		if errors.Is(err, zk.ErrNoAuth) {
			var parent *read
			parent, err = v.listing(path.Dir(node))
			r.stat, r.changed = &zk.Stat{Ctime: time.Now().UnixMilli()}, parent.changed
		}
		return err
	})
	return r.data, r.stat, err
}

// dropAll lets go of the reads that match, such as those of nodes that have changed or gone.
func (v *view) dropAll(matches func(*read) bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for key, r := range v.reads {
		if matches(r) {
			v.drop(key)
		}
	}
}
