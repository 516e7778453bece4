package redisstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// askWhoInterval is how often a link asks which server it is speaking to.
const askWhoInterval = 500 * time.Millisecond

// noteServer catches up with a server that has taken another's place. An old primary answers for a while
// after its successor has stopped copying from it, so the successor has tickets that have left, and lacks
// some that have joined. Only the goroutine that sends steps calls this, so none is on its way.
func (l *link) noteServer(ctx context.Context, runID string) error {
	// What is older has expired by itself.
	maps.DeleteFunc(l.lastStep, func(_ lock.Ref, at time.Time) bool { return time.Since(at) > l.queue.ttl })
	if l.runID != "" && l.runID != runID {
		for ref := range l.lastStep {
			if err := l.leaveAgain(ctx, &lock.Definition{Ref: ref}); err != nil {
				return err
			}
		}
		l.queue.mu.Lock()
		defer l.queue.mu.Unlock()
		l.resubscribe()
		for _, t := range l.tickets {
			l.enqueue(t)
		}
	}
	l.runID = runID
	return nil
}

// leaveAgain removes the tickets of a lock that this link made and has forgotten.
func (l *link) leaveAgain(ctx context.Context, def *lock.Definition) error {
	var ours []lock.Place
	scan := l.redis.HScan(ctx, ticketsKey(def.Ref), 0, l.id+".*", maxSurveyed).Iterator()
	for pair := range slices.Chunk(slices.Collect(scan.Vals(ctx)), 2) {
		if r, ok := parseRecord(pair[0], pair[1]); ok {
			ours = append(ours, r.Place)
		}
	}
	l.queue.mu.Lock()
	ours = slices.DeleteFunc(ours, func(place lock.Place) bool { return l.tickets[place.IDs[0]] != nil })
	l.queue.mu.Unlock()
	return cmp.Or(scan.Err(), l.Evict(ctx, def, ours))
}
