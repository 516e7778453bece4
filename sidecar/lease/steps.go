package lease

import (
	"cmp"
	"context"
	"errors"
	"sync"

	"github.com/zklease/zklease/internal/lock"
)

// step is a call on a queue that must be made without Table.mu.
type step func(context.Context) error

// run takes the steps together, and returns the worst outcome. What is late completes by itself.
func run(ctx context.Context, steps []step) error {
	ctx, cancel := context.WithTimeout(ctx, StoreTimeout)
	defer cancel()
	if len(steps) == 1 {
		return steps[0](ctx)
	}
	errs := make([]error, len(steps))
	var running sync.WaitGroup
	for i, step := range steps {
		running.Go(func() { errs[i] = step(ctx) })
	}
	running.Wait()
	for _, err := range errs {
		if errors.Is(err, lock.ErrLost) {
			return err
		}
	}
	return cmp.Or(errs...)
}

// runInBackground is for steps whose outcome no one is waiting to hear.
func runInBackground(steps []step) {
	if len(steps) > 0 {
		go func() { _ = run(context.Background(), steps) }()
	}
}
