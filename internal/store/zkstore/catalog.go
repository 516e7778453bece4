package zkstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// Catalog is one pod's lock.Catalog.
type Catalog struct {
	*client
	// reloads spares a goroutine and a read for each of the callers that an outage has kept waiting.
	reloads keyedMutex[lock.Ref]
	// notServing is set while the last look for a definition found that the operator has not published.
	notServing atomic.Bool

	mu          sync.Mutex
	definitions map[lock.Ref]*lock.Definition
}

// definition is a published definition as one session read it. It is outdated when that session ends.
type definition struct {
	*zkformat.Published
	session *zksession.Session
	stamp   string
}

func sourceOf(def *lock.Definition) *definition { return def.Source.(*definition) }

// stillCurrent is the first operation of every write that could lead to a grant.
func (d *definition) stillCurrent() zksession.Op {
	return zksession.Check(d.stamp, zksession.AnyVersion)
}

var errNotServing = lock.Errorf(lock.ErrUnavailable,
	"the operator has not published its locks to this ZooKeeper: check that it is running and uses the same connect string; after a loss of data it first waits for old holders")

// Definition implements lock.Catalog.
func (c *Catalog) Definition(ctx context.Context, ref lock.Ref) (*lock.Definition, error) {
	if def := c.cached(ref); def != nil {
		return def, nil
	}
	unlock, err := c.reloads.lock(ctx, ref)
	if err != nil {
		return nil, c.whyUnanswered()
	}
	defer unlock()
	if def := c.cached(ref); def != nil {
		return def, nil
	}
	for {
		def, err := read(ctx, c.client, func(session *zksession.Session) (*lock.Definition, error) { return c.load(session, ref) })
		if errors.Is(err, errNoAnswer) {
			return nil, c.whyUnanswered()
		}
		c.notServing.Store(errors.Is(err, errNotServing))
		if !errors.Is(err, errNotServing) || !timing.Pause(ctx, 250*time.Millisecond) {
			return def, err
		}
	}
}

// whyUnanswered is for a caller whose time ended before it had a definition.
func (c *Catalog) whyUnanswered() error {
	if c.notServing.Load() {
		return cmp.Or(c.Reachable(), errNotServing)
	}
	return cmp.Or(c.Reachable(), errNoAnswer)
}

// cached returns nil unless it has the current definition.
func (c *Catalog) cached(ref lock.Ref) *lock.Definition {
	c.mu.Lock()
	defer c.mu.Unlock()
	if def := c.definitions[ref]; def != nil && !def.IsOutdated() {
		return def
	}
	return nil
}

func (c *Catalog) load(session *zksession.Session, ref lock.Ref) (*lock.Definition, error) {
	node := zkformat.DefinitionPath(ref)
	data, _, valid, err := session.WatchDataContext(node)
	if errors.Is(err, zk.ErrNoNode) {
		// This server may be behind, or the operator may not have got this far.
		if err := checkServing(session); err != nil {
			return nil, err
		}
		data, _, valid, err = session.WatchDataContext(node)
	}
	if errors.Is(err, zk.ErrNoNode) || errors.Is(err, zk.ErrNoAuth) && ref.Namespace != c.pod.Namespace {
		return nil, lock.ErrUnknownLock
	}
	if err != nil {
		return nil, c.explain(err)
	}
	published, err := zkformat.DecodePublished(data)
	if err != nil {
		return nil, lock.Errorf(lock.ErrUnavailable, "lock %s: %v", ref, err)
	}
	if ref.Namespace != c.pod.Namespace && !slices.Contains(published.SharedWith, c.pod.Namespace) {
		return nil, lock.ErrUnknownLock
	}
	def := &published.Definition
	def.Foreign = published.Open
	def.Valid, def.Source = valid, &definition{Published: published, session: session, stamp: zkformat.StampPath(ref, data)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.definitions[ref] = def
	context.AfterFunc(valid, func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.definitions[ref] == def {
			delete(c.definitions, ref)
		}
	})
	return def, nil
}

func checkServing(session *zksession.Session) error {
	if err := session.Sync(); err != nil {
		return err
	}
	_, _, err := session.Get(zkformat.Serving)
	if errors.Is(err, zk.ErrNoNode) {
		return errNotServing
	}
	return unavailable(err)
}

// Definitions implements lock.Catalog. It leaves no watches, since a namespace can have thousands of locks.
func (c *Catalog) Definitions(ctx context.Context) ([]*lock.Definition, error) {
	return read(ctx, c.client, func(session *zksession.Session) ([]*lock.Definition, error) {
		if err := checkServing(session); err != nil {
			return nil, err
		}
		names, _, err := session.Children(zkformat.DefinitionsDir(c.pod.Namespace))
		if err != nil && !errors.Is(err, zk.ErrNoNode) {
			return nil, c.explain(err)
		}
		slices.Sort(names)
		all := make([]*lock.Definition, len(names))
		var reads errgroup.Group
		reads.SetLimit(parallelCalls)
		for i, name := range names {
			if ctx.Err() != nil {
				return nil, errNoAnswer
			}
			reads.Go(func() error {
				data, _, err := session.Get(zkformat.DefinitionPath(lock.Ref{Namespace: c.pod.Namespace, Name: name}))
				if errors.Is(err, zk.ErrNoNode) {
					return nil
				}
				if err != nil {
					return err
				}
				published, err := zkformat.DecodePublished(data)
				if err == nil {
					all[i] = &published.Definition
				}
				return err
			})
		}
		err = reads.Wait()
		return slices.DeleteFunc(all, func(def *lock.Definition) bool { return def == nil }), c.explain(err)
	})
}
