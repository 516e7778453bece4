// Package timing has the ways of waiting that the standard library lacks, and the margin that every store leaves on its clock.
package timing

import (
	"context"
	"time"
)

// Pause reports false if ctx ended first.
func Pause(ctx context.Context, duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-ctx.Done():
		return false
	}
}

// NextPause is the pause before a further attempt, given the last one. The first is zero.
func NextPause(last time.Duration) time.Duration {
	return min(last+20*time.Millisecond, 500*time.Millisecond)
}

// Fired reports whether a channel that is only ever closed has been.
func Fired(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// Margin is what a lease of that length keeps back. It allows for clocks that run at different rates, and for the answer's way to the holder.
func Margin(timeout time.Duration) time.Duration {
	return timeout/100 + 50*time.Millisecond
}
