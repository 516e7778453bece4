package zkstore

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// keyedMutex is a mutex for each key, which callers get in the order in which they came.
type keyedMutex[K comparable] struct {
	mu    sync.Mutex
	inUse map[K]*sharedMutex
}

type sharedMutex struct {
	*semaphore.Weighted
	users int
}

// lock fails if ctx ends first.
func (m *keyedMutex[K]) lock(ctx context.Context, key K) (unlock func(), err error) {
	m.mu.Lock()
	found := m.inUse[key]
	if found == nil {
		if m.inUse == nil {
			m.inUse = map[K]*sharedMutex{}
		}
		found = &sharedMutex{Weighted: semaphore.NewWeighted(1)}
		m.inUse[key] = found
	}
	found.users++
	m.mu.Unlock()

	forget := func() {
		m.mu.Lock()
		defer m.mu.Unlock()
		if found.users--; found.users == 0 {
			delete(m.inUse, key)
		}
	}
	if err := found.Acquire(ctx, 1); err != nil {
		forget()
		return nil, errNoAnswer
	}
	return func() {
		found.Release(1)
		forget()
	}, nil
}
