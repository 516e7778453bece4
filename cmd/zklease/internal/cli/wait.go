package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/google/uuid"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/sidecar/client"
)

const (
	// settleTime is allowed for a lock that is still being applied, and for a sidecar that is starting.
	settleTime = 5 * time.Second
	retryPause = 100 * time.Millisecond
	// A wait is explained once it is noticeable, and then ever more rarely, as each look reads the whole queue.
	firstLook, rarestLook = 300 * time.Millisecond, 30 * time.Second
)

// await calls acquire, again if need be, and says meanwhile what it is waiting for.
func (r *request) await(ctx context.Context, sidecar *client.Client, acquire func(...client.Option) error) error {
	if !r.quiet {
		narration, stop := context.WithCancel(ctx)
		var narrator sync.WaitGroup
		defer narrator.Wait()
		defer stop()
		narrator.Go(func() { r.narrate(narration, sidecar) })
	}
	deadline := time.Now().Add(r.wait.Duration)
	giveUp, key, retried := time.Now().Add(settleTime), uuid.NewString(), false
	for wait := r.wait.Duration; ; wait = time.Until(deadline).Round(time.Millisecond) {
		options := []client.Option{client.Owner(r.owner), client.Reenter(r.reenter), client.IdempotencyKey(key)}
		if r.wait.given {
			options = append(options, client.Wait(wait))
		}
		asked := time.Now()
		err := acquire(options...)
		if time.Since(asked) > time.Second {
			// It had reached the queue, so this is a new failure, such as a restart of the sidecar.
			giveUp = time.Now().Add(settleTime)
		}
		hasTime := !r.wait.given || time.Now().Before(deadline)
		if !hasTime && r.detached && !retried && errors.Is(err, client.ErrNoAnswer) {
			// The answer that went missing may have been a grant, which nothing would ever release.
			hasTime, retried = true, true
		}
		passing := errors.Is(err, client.ErrUnknownLock) || hasTime && (errors.Is(err, client.ErrNoAnswer) || errors.Is(err, client.ErrUnavailable))
		if !passing || time.Now().After(giveUp) || !timing.Pause(ctx, retryPause) {
			return err
		}
	}
}

// narrate says why each lock is not to be had, whenever that changes.
func (r *request) narrate(ctx context.Context, sidecar *client.Client) {
	said := make([]string, len(r.locks))
	for interval := firstLook; timing.Pause(ctx, interval); interval = min(2*interval, rarestLook) {
		for i, wanted := range r.locks {
			why := obstacle(sidecar.Status(ctx, wanted))
			if ctx.Err() == nil && why != "" && why != said[i] {
				say("waiting for %s: %s", describe(wanted), why)
				said[i] = why
			}
		}
	}
}

func obstacle(status client.Status, err error) string {
	switch {
	case errors.Is(err, client.ErrUnknownLock):
		return "it is not declared yet"
	case err != nil:
		return err.Error()
	case status.Permits != nil && *status.Permits == 0:
		return "it is paused, with spec.permits at 0"
	case len(status.Holders) == 0 || len(status.Waiters) == 0:
		return ""
	}
	const named = 3
	var names []string
	for _, holder := range status.Holders[:min(len(status.Holders), named)] {
		names = append(names, lock.Occupant{Pod: holder.Pod, Caller: lock.Caller{Owner: holder.Owner}, Foreign: holder.Pod == ""}.String())
	}
	why := "held by " + strings.Join(names, ", ")
	if others := len(status.Holders) - named; others > 0 {
		why += fmt.Sprintf(" and %d more", others)
	}
	return why
}
