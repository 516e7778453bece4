// Package zkstore keeps locks in ZooKeeper, in the layouts of Curator's recipes.
//
// A mutex and a read-write lock are one queue of tickets. A semaphore is that
// queue as a gate, whose head waits until there is room for its permits.
package zkstore

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// Store is one pod's lock.Store.
type Store struct {
	pod    lock.Pod
	keeper *zksession.Keeper
	log    *slog.Logger

	// unfinished counts the calls in progress, with those that their callers have left.
	unfinished atomic.Int64

	// arrivals keeps this pod's callers in order until each has a ticket, through an outage too.
	arrivals doors[queueID]
	// reloads spares a goroutine and a read for each of the waiters that a changed definition, or an outage, wakes.
	reloads doors[lock.Ref]
	// notServing is set while the last look for a definition found that the operator has not published.
	notServing atomic.Bool
	// reads keeps those whose callers have left from piling up, as a call to ZooKeeper cannot be taken back.
	reads *semaphore.Weighted
	// keyListings lets one caller at a time list a lock's keys, which can take megabytes.
	keyListings doors[struct{}]

	mu          sync.Mutex
	definitions map[lock.Ref]*definition
	tickets     map[*ticket]struct{}
	lines       map[lineID]*line
	lookUps     map[queueID]*lookUp
}

type queueID struct {
	lock lock.Ref
	key  string
}

// New returns a store on the keeper's sessions. It works while Run does.
func New(keeper *zksession.Keeper, pod lock.Pod, log *slog.Logger) *Store {
	return &Store{
		pod: pod, keeper: keeper, log: log, reads: semaphore.NewWeighted(parallelCalls),
		definitions: map[lock.Ref]*definition{}, tickets: map[*ticket]struct{}{}, lines: map[lineID]*line{}, lookUps: map[queueID]*lookUp{},
	}
}

// Run keeps a session open until ctx ends. It then gives waiters a moment to
// leave their queues. Locks that are still held stay until the session expires.
func (s *Store) Run(ctx context.Context) {
	sessionCtx, closeSession := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	running.Go(func() { s.keeper.Run(sessionCtx) })
	running.Go(func() { s.tendUntil(ctx) })

	<-ctx.Done()
	for deadline := time.Now().Add(time.Second); s.unfinished.Load() > 0 && time.Now().Before(deadline); {
		time.Sleep(5 * time.Millisecond)
	}
	closeSession()
	running.Wait()
}

// Reachable implements lock.Store.
func (s *Store) Reachable() error {
	_, err := s.keeper.Current()
	return unavailable(err)
}

// read runs call on a connected session, and again on the next if that one ends.
func read[T any](ctx context.Context, s *Store, call func(*zksession.Session) (T, error)) (T, error) {
	return detached(ctx, s, nil, func() (value T, err error) {
		for {
			session, err := s.keeper.Await(ctx)
			if err != nil {
				return value, unavailable(err)
			}
			if s.reads.Acquire(ctx, 1) != nil {
				return value, errNoAnswer
			}
			value, err = call(session)
			s.reads.Release(1)
			if err == nil || session.Context().Err() == nil {
				return value, err
			}
		}
	})
}

var errNoAnswer = lock.Errorf(lock.ErrUnavailable, "ZooKeeper did not answer in time")

// detached returns when call does or ctx ends. A call to ZooKeeper cannot be
// taken back, so call runs on, and undo is given a success that came too late.
func detached[T any](ctx context.Context, s *Store, undo func(T), call func() (T, error)) (T, error) {
	type outcome struct {
		value T
		err   error
	}
	done := make(chan outcome)
	s.unfinished.Add(1)
	go func() {
		defer s.unfinished.Add(-1)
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
		if err := s.Reachable(); err != nil {
			return none, err
		}
		return none, errNoAnswer
	}
}

func unavailable(err error) error {
	if err == nil || errors.Is(err, lock.ErrUnavailable) {
		return err
	}
	return lock.Errorf(lock.ErrUnavailable, "%v", err)
}
