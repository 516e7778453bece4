package zkstore

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// definition is a published definition as one session read it. It is outdated when that session ends.
type definition struct {
	*zkformat.Published
	session *zksession.Session
	stamp   string
}

// stillCurrent is the first operation of every write that could lead to a grant.
func (d *definition) stillCurrent() zksession.Op {
	return zksession.Check(d.stamp, zksession.AnyVersion)
}

var errNotServing = lock.Errorf(lock.ErrUnavailable,
	"the operator has not published its locks to this ZooKeeper: check that it is running and uses the same connect string; after a loss of data it first waits for old holders")

// Definition implements lock.Store.
func (s *Store) Definition(ctx context.Context, ref lock.Ref) (*lock.Definition, error) {
	def, err := s.definition(ctx, ref)
	if err != nil {
		return nil, err
	}
	return &def.Definition, nil
}

func (s *Store) definition(ctx context.Context, ref lock.Ref) (*definition, error) {
	if def := s.cached(ref); def != nil {
		return def, nil
	}
	leave, err := s.reloads.enter(ctx, ref)
	if err != nil {
		return nil, s.whyUnanswered()
	}
	defer leave()
	if def := s.cached(ref); def != nil {
		return def, nil
	}
	for {
		def, err := read(ctx, s, func(session *zksession.Session) (*definition, error) { return s.load(session, ref) })
		if errors.Is(err, errNoAnswer) {
			return nil, s.whyUnanswered()
		}
		s.notServing.Store(errors.Is(err, errNotServing))
		if !errors.Is(err, errNotServing) || !timing.Pause(ctx, 250*time.Millisecond) {
			return def, err
		}
	}
}

// whyUnanswered is for a caller whose time ended before it had a definition.
func (s *Store) whyUnanswered() error {
	if s.notServing.Load() {
		return cmp.Or(s.Reachable(), errNotServing)
	}
	return cmp.Or(s.Reachable(), errNoAnswer)
}

// cached returns nil unless it has the current definition.
func (s *Store) cached(ref lock.Ref) *definition {
	s.mu.Lock()
	defer s.mu.Unlock()
	if def := s.definitions[ref]; def != nil && !def.IsOutdated() {
		return def
	}
	return nil
}

func (s *Store) load(session *zksession.Session, ref lock.Ref) (*definition, error) {
	node := zkformat.DefinitionPath(ref)
	data, _, outdated, err := session.WatchData(node)
	if errors.Is(err, zk.ErrNoNode) {
		// This server may be behind, or the operator may not have got this far.
		if err := checkServing(session); err != nil {
			return nil, err
		}
		data, _, outdated, err = session.WatchData(node)
	}
	if errors.Is(err, zk.ErrNoNode) || errors.Is(err, zk.ErrNoAuth) && ref.Namespace != s.pod.Namespace {
		return nil, lock.ErrUnknownLock
	}
	if err != nil {
		return nil, s.explain(err)
	}
	published, err := zkformat.DecodePublished(data)
	if err != nil {
		return nil, lock.Errorf(lock.ErrUnavailable, "lock %s: %v", ref, err)
	}
	if ref.Namespace != s.pod.Namespace && !slices.Contains(published.SharedWith, s.pod.Namespace) {
		return nil, lock.ErrUnknownLock
	}
	published.Outdated = outdated
	if published.Redis == nil {
		published.PathBytes = func(key string, permits int) int { return published.Site(key).PathBytes(session.Chroot(), permits) }
	}
	def := &definition{Published: published, session: session, stamp: zkformat.StampPath(ref, data)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.definitions[ref] = def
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

// explain turns ZooKeeper's refusal into advice. A wrong password shows only here.
func (s *Store) explain(err error) error {
	if errors.Is(err, zk.ErrNoAuth) {
		return lock.Errorf(lock.ErrUnavailable, "ZooKeeper refused this sidecar (%v): check that --credentials-file holds the credentials of namespace %s",
			err, s.pod.Namespace)
	}
	return unavailable(err)
}

// Definitions implements lock.Store. It leaves no watches, since a namespace can have thousands of locks.
func (s *Store) Definitions(ctx context.Context) ([]*lock.Definition, error) {
	return read(ctx, s, func(session *zksession.Session) ([]*lock.Definition, error) {
		if err := checkServing(session); err != nil {
			return nil, err
		}
		names, _, err := session.Children(zkformat.DefinitionsDir(s.pod.Namespace))
		if err != nil && !errors.Is(err, zk.ErrNoNode) {
			return nil, s.explain(err)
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
				data, _, err := session.Get(zkformat.DefinitionPath(lock.Ref{Namespace: s.pod.Namespace, Name: name}))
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
		return slices.DeleteFunc(all, func(def *lock.Definition) bool { return def == nil }), s.explain(err)
	})
}
