package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
)

// locker is one caller of a peer.
type locker interface {
	// acquire waits for the shape's nth lock. The token is zero if the peer gives none.
	acquire(n int, read bool) (token int64, err error)
	release() error
	Close() error
}

// timing is an untimed lead-in, then the window in which grants count.
type timing struct{ leadIn, window time.Duration }

// tally is what one run of a shape yields. CuratorLoad.java prints the same as JSON.
type tally struct {
	// Grants counts them all, in the window or not.
	Grants int `json:"grants"`
	// Served is each caller's grants in the window.
	Served []int `json:"served"`
	// Waits are those that ended in the window or outlasted it.
	Waits []time.Duration `json:"waits"`
	// Felt is the sum of those waits and of their releases.
	Felt time.Duration `json:"felt"`
}

// driver runs a shape on a peer.
type driver func(shape, timing) (tally, error)

// lastKey makes keys that no earlier cell has used.
var lastKey atomic.Int64

// drive makes a driver of a peer whose callers run in this process.
func drive(open func(s shape, pod int) (locker, error)) driver {
	return func(s shape, t timing) (total tally, err error) {
		var lockers []locker
		defer func() {
			for _, l := range lockers {
				err = errors.Join(err, l.Close())
			}
		}()
		for i := range s.pods * s.callers {
			l, err := open(s, i%s.pods)
			if err != nil {
				return total, err
			}
			lockers = append(lockers, l)
		}

		from := time.Now().Add(t.leadIn)
		load := load{shape: s, from: from, until: from.Add(t.window), sections: make([]section, max(s.rotation, 1))}
		tallies := make([]tally, len(lockers))
		callers, running := errgroup.WithContext(context.Background())
		for i, l := range lockers {
			callers.Go(func() (err error) { tallies[i], err = load.call(l); return err })
		}
		go func() { _ = callers.Wait() }()
		// A caller that failed may hold the lock for ever, so the first error does not wait for the rest.
		select {
		case <-running.Done():
		case <-time.After(time.Until(load.until) + time.Minute):
			return total, errors.New("a caller is still waiting a minute after the end")
		}
		if err := context.Cause(running); err != context.Canceled { //nolint:errorlint // A caller's error may wrap it.
			return total, err
		}
		for _, one := range tallies {
			total = tally{total.Grants + one.Grants, slices.Concat(total.Served, one.Served), append(total.Waits, one.Waits...), total.Felt + one.Felt}
		}
		return total, nil
	}
}

type load struct {
	shape
	from, until time.Time
	sections    []section
}

// call is one caller's loop.
func (l *load) call(caller locker) (tally, error) {
	t := tally{Served: []int{0}}
	for asked := time.Now(); asked.Before(l.until); asked = time.Now() {
		n := t.Grants % len(l.sections)
		inside := &l.sections[n]
		if l.freshKeys {
			n, inside = int(lastKey.Add(1)), new(section)
		}
		read := rand.IntN(100) < l.readPercent
		token, err := caller.acquire(n, read)
		if err != nil {
			return t, fmt.Errorf("acquire: %w", err)
		}
		if err := inside.enter(l.shape, read, token); err != nil {
			return t, err
		}
		t.Grants++
		granted := time.Now()
		if granted.After(l.from) {
			t.Waits = append(t.Waits, granted.Sub(asked))
			if granted.Before(l.until) {
				t.Served[0]++
			}
		}
		if err := sleep(l.hold); err != nil {
			return t, err
		}
		inside.leave(read)
		releasing := time.Now()
		if err := caller.release(); err != nil {
			return t, fmt.Errorf("release: %w", err)
		}
		if granted.After(l.from) {
			t.Felt += granted.Sub(asked) + time.Since(releasing)
		}
		if err := sleep(l.pause); err != nil {
			return t, err
		}
	}
	return t, nil
}

// section is what a lock guards. It notices callers that overlap, and tokens out of order.
type section struct{ readers, others, lastToken atomic.Int64 }

var errExclusion = errors.New("EXCLUSION IS BROKEN")

func (s *section) enter(shape shape, read bool, token int64) error {
	if read {
		if s.readers.Add(1); s.others.Load() > 0 {
			return fmt.Errorf("%w: a reader got in beside a writer", errExclusion)
		}
		return nil
	}
	if others, readers := s.others.Add(1), s.readers.Load(); others > int64(max(shape.permits, 1)) || readers > 0 {
		return fmt.Errorf("%w: %d holders and %d readers at once", errExclusion, others, readers)
	}
	if last := s.lastToken.Swap(token); shape.permits == 0 && token != 0 && token <= last {
		return fmt.Errorf("%w: token %d came after %d", errExclusion, token, last)
	}
	return nil
}

func (s *section) leave(read bool) {
	if read {
		s.readers.Add(-1)
	} else {
		s.others.Add(-1)
	}
}
