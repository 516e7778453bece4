package client

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync"
	"time"
)

// Grant describes a lease.
type Grant struct {
	ID string `json:"id"`
	// Locks are in the order of the request, with their defaults filled in.
	Locks []Locked  `json:"locks"`
	Owner string    `json:"owner,omitempty"`
	Since time.Time `json:"since"`
}

// Locked is one lock of a lease, and its fencing token.
type Locked struct {
	Lock
	Token int64 `json:"token"`
}

// Token is the fencing token of the first lock. A mutex's or a writer's exceeds that of every earlier grant.
func (g Grant) Token() int64 { return g.Locks[0].Token }

// Lease is a grant that this process holds through an open connection.
type Lease struct {
	Grant

	client *Client
	hangUp func()
	ctx    context.Context
	end    context.CancelCauseFunc

	mu sync.Mutex
	// validUntil counts from when a question was sent. An answer's arrival proves
	// nothing, since it can have lain in a buffer while this process was frozen.
	validUntil time.Time
	// longest is the most validity that the sidecar has given, which stands for its session timeout.
	longest time.Duration
	doubt   *time.Timer
}

// follow turns an answer into a lease, once it is certain to be held still.
func (c *Client) follow(ctx context.Context, granted *answer, asked time.Time) (*Lease, error) {
	now := granted.first
	for now.State != "held" || time.Since(asked) > now.validFor()/2 || now.validFor() == 0 {
		asked = time.Now()
		if err := c.call(ctx, http.MethodGet, leasePath(now.ID), &now); err != nil {
			granted.hangUp()
			return nil, err
		}
	}
	l := &Lease{Grant: granted.first.Grant, client: c, hangUp: granted.hangUp}
	l.ctx, l.end = context.WithCancelCause(context.WithoutCancel(ctx))
	l.extend(asked, now.validFor())
	go l.listen(granted)
	go l.confirm()
	return l, nil
}

// Context ends when the lease is released, lost, or in doubt: that is, when only a sixth of
// its usual validity is left. [context.Cause] is then [ErrReleased], or an [ErrLost] that says why.
// It has the values of the context that the lease was acquired with.
func (l *Lease) Context() context.Context { return l.ctx }

// ValidFor is how long the lock is certain to stay this process's if nothing more is heard.
// Once the context has ended, it is the time that is left to stop work.
func (l *Lease) ValidFor() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	return max(time.Until(l.validUntil), 0)
}

// Release frees the lock, even if the context has ended, and waits a few seconds at most.
// It fails, with [ErrLost], only if the lease may not have been held up to this call.
// A second call does nothing.
func (l *Lease) Release() error {
	l.mu.Lock()
	hangUp, certain := l.hangUp, time.Now().Before(l.validUntil)
	l.hangUp, l.validUntil = nil, time.Time{}
	l.end(ErrReleased)
	l.doubt.Stop()
	l.mu.Unlock()
	if hangUp == nil {
		return nil
	}
	// Hanging up frees the lock too, whenever the sidecar notices.
	defer hangUp()
	switch err := l.client.Release(context.Background(), l.ID); {
	case err == nil, errors.Is(err, ErrLost):
		return err
	case errors.Is(err, ErrUnknownLease):
		return l.lost(reasonReleased)
	case certain:
		return nil
	default:
		return l.lost(err.Error())
	}
}

const (
	reasonReleased = "another caller released it"
	reasonBroken   = "the connection to the sidecar broke"
)

func (l *Lease) lost(reason string) error {
	return &Error{codeLost, fmt.Sprintf("lease %s was lost: %s", l.ID, reason)}
}

func (l *Lease) extend(asked time.Time, validFor time.Duration) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.ctx.Err() != nil {
		return
	}
	l.validUntil, l.longest = asked.Add(validFor), max(l.longest, validFor)
	untilDoubt := time.Until(l.validUntil) - l.longest/6
	if l.doubt == nil {
		l.doubt = time.AfterFunc(untilDoubt, func() {
			l.end(l.lost("it was not confirmed in time, so the sidecar has frozen or cannot reach its store"))
		})
	} else {
		l.doubt.Reset(untilDoubt)
	}
}

// confirm asks for the lease's validity until it ends. The stream reports any failure that is final.
func (l *Lease) confirm() {
	for {
		select {
		case <-time.After(min(max(l.ValidFor()/8, 10*time.Millisecond), time.Second)):
		case <-l.ctx.Done():
			return
		}
		var now line
		asked := time.Now()
		if l.client.call(l.ctx, http.MethodGet, leasePath(l.ID), &now) == nil && now.State == "held" {
			l.extend(asked, now.validFor())
		}
	}
}

// listen hears of the lease's end at once. It never hangs up: that would free the lock under a holder that is still stopping.
func (l *Lease) listen(stream *answer) {
	for {
		var now line
		switch err := stream.rest.Decode(&now); {
		case err != nil && l.sidecarLetsGo():
			l.forfeit(reasonBroken)
		case err != nil:
			l.end(l.lost(reasonBroken))
		case now.State == "held":
			continue
		case now.State == "released":
			l.forfeit(reasonReleased)
		default:
			l.end(l.lost(now.Reason))
		}
		return
	}
}

// sidecarLetsGo tells a connection that was cut, as by a proxy, from a sidecar that died.
// One that lives takes the cut for a release. One that died keeps the lock until its session ends.
func (l *Lease) sidecarLetsGo() bool {
	err := l.client.call(l.ctx, http.MethodGet, leasePath(l.ID), nil)
	return err == nil || errors.Is(err, ErrUnknownLease)
}

// forfeit ends a lease whose lock is free already, which leaves no time to stop in.
func (l *Lease) forfeit(reason string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.validUntil = time.Time{}
	l.end(l.lost(reason))
}

func leasePath(id string) string { return "/v1/leases/" + segment(id) }

// Release frees a lease by its id. It fails with [ErrLost] if the lease had been lost.
func (c *Client) Release(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodPost, leasePath(id)+"/release", nil)
}

// Renew restarts the ttl of a detached lease.
func (c *Client) Renew(ctx context.Context, id string) error {
	return c.call(ctx, http.MethodPost, leasePath(id)+"/renew", nil)
}
