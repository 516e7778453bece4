// Package timing has the two ways of waiting that the standard library lacks: until a context ends, and not at all.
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

// Fired reports whether a channel that is only ever closed has been.
func Fired(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}
