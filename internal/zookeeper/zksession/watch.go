package zksession

import (
	"context"
	"strings"
	"sync"

	"github.com/go-zookeeper/zk"
)

// WatchData is Get, with a channel that closes when the node changes or goes,
// or the session ends. It may also close for no reason, as all do after a reconnect.
// A missing node is not watched.
func (s *Session) WatchData(path string) (data []byte, stat *zk.Stat, changed <-chan struct{}, err error) {
	data, stat, unchanged, err := s.WatchDataContext(path)
	return data, stat, unchanged.Done(), err
}

// WatchDataContext is WatchData with a context that ends, which can be followed without a goroutine.
func (s *Session) WatchDataContext(path string) (data []byte, stat *zk.Stat, unchanged context.Context, err error) {
	unchanged, err = s.watch(watchKey{path: path}, func(arm bool) (err error) {
		if arm {
			data, stat, _, err = s.conn.GetW(s.absolute(path))
		} else {
			data, stat, err = s.conn.Get(s.absolute(path))
		}
		return err
	})
	return data, stat, unchanged, err
}

// WatchChildren is to Children what WatchData is to Get.
func (s *Session) WatchChildren(path string) (names []string, stat *zk.Stat, changed <-chan struct{}, err error) {
	unchanged, err := s.watch(watchKey{path: path, children: true}, func(arm bool) (err error) {
		if arm {
			names, stat, _, err = s.conn.ChildrenW(s.absolute(path))
		} else {
			names, stat, err = s.conn.Children(s.absolute(path))
		}
		return err
	})
	return names, stat, unchanged.Done(), err
}

// WatchCreation returns a channel that closes when a missing node is made, or may have been.
// The watch stays for as long as the node is missing, so it is for a few fixed paths.
func (s *Session) WatchCreation(path string) (<-chan struct{}, error) {
	var exists bool
	key := watchKey{path: path}
	unchanged, err := s.watch(key, func(bool) (err error) {
		exists, _, _, err = s.conn.ExistsW(s.absolute(path))
		return err
	})
	if exists {
		s.watches.fire(key)
	}
	return unchanged.Done(), err
}

// watch shares one watch among all who wait on a path. The client cannot remove
// a watch, so one for each caller would pile up behind a long-lived holder.
func (s *Session) watch(key watchKey, read func(arm bool) error) (context.Context, error) {
	shared, armed := s.watches.join(key)
	err := s.retry(func() error { return read(!armed) })
	if err == nil {
		// The end of the session may have passed this watch by.
		err = context.Cause(s.ctx)
	}
	if !armed {
		s.watches.settle(key, shared, err == nil)
	}
	return shared.unchanged, err
}

func (s *Session) onWatch(event zk.Event) {
	path := strings.TrimPrefix(event.Path, s.chroot)
	if path == "" {
		path = "/"
	}
	if event.Type != zk.EventNodeChildrenChanged {
		s.watches.fire(watchKey{path: path})
	}
	if event.Type == zk.EventNodeChildrenChanged || event.Type == zk.EventNodeDeleted {
		s.watches.fire(watchKey{path: path, children: true})
	}
	if s.config.OnWatch != nil {
		s.config.OnWatch(path)
	}
}

type watchKey struct {
	path     string
	children bool
}

type sharedWatch struct {
	unchanged context.Context
	fire      context.CancelFunc
	// armed is set once the server is known to have the watch.
	armed bool
}

type watchTable struct {
	mu    sync.Mutex
	byKey map[watchKey]*sharedWatch
}

func (t *watchTable) join(key watchKey) (shared *sharedWatch, armed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	shared = t.byKey[key]
	if shared == nil {
		if t.byKey == nil {
			t.byKey = map[watchKey]*sharedWatch{}
		}
		shared = &sharedWatch{}
		shared.unchanged, shared.fire = context.WithCancel(context.Background())
		t.byKey[key] = shared
	}
	return shared, shared.armed
}

func (t *watchTable) settle(key watchKey, shared *sharedWatch, armed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if armed {
		shared.armed = true
	} else if t.byKey[key] == shared {
		t.remove(key)
	}
}

func (t *watchTable) fire(key watchKey) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.remove(key)
}

func (t *watchTable) fireAll() {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.byKey {
		t.remove(key)
	}
}

func (t *watchTable) remove(key watchKey) {
	if shared := t.byKey[key]; shared != nil {
		shared.fire()
		delete(t.byKey, key)
	}
}

// Watches counts the watches that have yet to fire. Only the end of the session removes one that never does.
func (s *Session) Watches() int {
	s.watches.mu.Lock()
	defer s.watches.mu.Unlock()
	return len(s.watches.byKey)
}
