package zkstore

import (
	"cmp"
	"context"
	"errors"
	"sync/atomic"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/semaphore"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// client is how the catalog and the queue call ZooKeeper.
type client struct {
	pod    lock.Pod
	keeper *zksession.Keeper
	// unfinished counts the calls in progress, with those that their callers have left.
	unfinished atomic.Int64
	// reads keeps those whose callers have left from piling up, as a call to ZooKeeper cannot be taken back.
	reads *semaphore.Weighted
}

// Reachable implements lock.Catalog.
func (c *client) Reachable() error {
	_, err := c.keeper.Current()
	return unavailable(err)
}

// read runs call on a connected session, and again on the next if that one ends.
func read[T any](ctx context.Context, c *client, call func(*zksession.Session) (T, error)) (T, error) {
	return detached(ctx, c, nil, func() (value T, err error) {
		for {
			session, err := c.keeper.Await(ctx)
			if err != nil {
				return value, unavailable(err)
			}
			if c.reads.Acquire(ctx, 1) != nil {
				return value, errNoAnswer
			}
			value, err = call(session)
			c.reads.Release(1)
			if err == nil || session.Context().Err() == nil {
				return value, err
			}
		}
	})
}

var errNoAnswer = lock.Errorf(lock.ErrUnavailable, "ZooKeeper did not answer in time")

// detached returns when call does or ctx ends. A call to ZooKeeper cannot be
// taken back, so call runs on, and undo is given a success that came too late.
func detached[T any](ctx context.Context, c *client, undo func(T), call func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome)
	c.unfinished.Add(1)
	go func() {
		defer c.unfinished.Add(-1)
		value, err := call()
		select {
		case done <- outcome{value, err}:
		case <-ctx.Done():
			if err == nil && undo != nil {
				undo(value)
			}
		}
	}()
	select {
	case result := <-done:
		return result.value, result.err
	case <-ctx.Done():
		var none T
		return none, cmp.Or(c.Reachable(), errNoAnswer)
	}
}

func unavailable(err error) error {
	if err == nil || errors.Is(err, lock.ErrUnavailable) {
		return err
	}
	return lock.Errorf(lock.ErrUnavailable, "%v", err)
}

// explain turns ZooKeeper's refusal into advice. A wrong password shows only here.
func (c *client) explain(err error) error {
	if errors.Is(err, zk.ErrNoAuth) {
		return lock.Errorf(lock.ErrUnavailable, "ZooKeeper refused this sidecar (%v): check that --credentials-file holds the credentials of namespace %s",
			err, c.pod.Namespace)
	}
	return unavailable(err)
}
