package zkstore

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// doors lets callers through one at a time for each key, in the order in which they came.
type doors[K comparable] struct {
	mu    sync.Mutex
	inUse map[K]*door
}

type door struct {
	*semaphore.Weighted
	users int
}

// enter returns the function that lets the next caller in.
func (d *doors[K]) enter(ctx context.Context, key K) (leave func(), err error) {
	d.mu.Lock()
	found := d.inUse[key]
	if found == nil {
		if d.inUse == nil {
			d.inUse = map[K]*door{}
		}
		found = &door{Weighted: semaphore.NewWeighted(1)}
		d.inUse[key] = found
	}
	found.users++
	d.mu.Unlock()

	forget := func() {
		d.mu.Lock()
		defer d.mu.Unlock()
		if found.users--; found.users == 0 {
			delete(d.inUse, key)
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
