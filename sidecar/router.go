package sidecar

import (
	"context"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// router is a lock.Queue that sends each lock to its backend's.
type router map[lock.Backend]lock.Queue

func (r router) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	return r[claim.Lock.Backend()].Acquire(ctx, claim)
}

func (r router) Survey(ctx context.Context, def *lock.Definition, key string) (lock.Sample, error) {
	return r[def.Backend()].Survey(ctx, def, key)
}

func (r router) PathBytes(def *lock.Definition, key string, permits int) int {
	return r[def.Backend()].PathBytes(def, key, permits)
}

func (r router) AwaitContention(def *lock.Definition, key string, interval time.Duration, calm func(lock.Calm) bool) {
	r[def.Backend()].AwaitContention(def, key, interval, calm)
}
