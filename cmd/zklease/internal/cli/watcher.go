package cli

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/zklease/zklease/cmd/zklease/internal/proctree"
	"github.com/zklease/zklease/sidecar/client"
)

// timeToDie is what is kept of a lease's validity, at most, for killed processes to end in.
const timeToDie = 500 * time.Millisecond

// watcher sees a running command to its end.
type watcher struct {
	*runner
	keeper *proctree.Keeper
	lease  *client.Lease
	tree   *proctree.Tree

	// killAt is zero until the tree has been told to stop.
	killAt time.Time
	kill   <-chan time.Time
	// verdict is the exit code if the command was cut short, and otherwise zero.
	verdict int
	// saying is apart from the watch, which a full stderr must not hold up.
	saying sync.WaitGroup
}

func (w *watcher) untilReleased() error {
	defer w.saying.Wait()
	code := w.untilGone()
	lost := w.lease.Release()
	switch {
	case w.verdict != 0:
		return &exitError{code: w.verdict}
	case lost != nil:
		return &exitError{exitLost, fmt.Errorf("the command exited with %d, but %w", code, lost)}
	}
	return &exitError{code: code}
}

// untilGone returns the command's exit code.
func (w *watcher) untilGone() (code int) {
	exited, lost, orphaned := w.tree.Exited, w.lease.Context().Done(), w.keeper.Orphaned
	var tooLong <-chan time.Time
	if w.maxHold.given {
		tooLong = time.After(w.maxHold.Duration)
	}
	for {
		select {
		case caught := <-w.keeper.Signals:
			if !caught.Delivered && exited != nil {
				w.tree.Signal(caught.Signal)
			}
		case code = <-exited:
			exited, tooLong = nil, nil
			w.stopWithin(w.killAfter.Duration)
		case <-tooLong:
			w.cutShort(exitHeldTooLong, w.killAfter.Duration, fmt.Errorf("--max-hold of %v is over", w.maxHold.Duration))
		case <-lost:
			lost = nil
			w.heedLoss()
		case <-orphaned:
			w.tree.Kill()
			orphaned = nil
		case <-w.kill:
			w.tree.Kill()
		case <-w.tree.Gone:
			if exited != nil {
				code = <-exited
			}
			return code
		}
	}
}

func (w *watcher) heedLoss() {
	why := context.Cause(w.lease.Context())
	if w.onLost == onLostContinue {
		w.saying.Go(func() { say("%v. The command continues, unprotected", why) })
		return
	}
	left := w.lease.ValidFor()
	w.cutShort(exitLost, min(w.killAfter.Duration, left-min(left/2, timeToDie)), why)
}

func (w *watcher) cutShort(verdict int, grace time.Duration, why error) {
	if w.verdict == 0 {
		w.verdict = verdict
	}
	w.stopWithin(grace)
	w.saying.Go(func() { say("%v. Ending the command", why) })
}

// stopWithin sends SIGTERM once, and SIGKILL at the earliest of the times that it is given.
func (w *watcher) stopWithin(grace time.Duration) {
	at, first := time.Now().Add(grace), w.killAt.IsZero()
	if first || at.Before(w.killAt) {
		w.killAt, w.kill = at, time.After(grace)
	}
	if first && grace > 0 {
		w.tree.Terminate()
	}
}
