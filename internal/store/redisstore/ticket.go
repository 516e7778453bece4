package redisstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// renewalsPerTTL leaves a ticket four fifths of its time, at the least, in which to outlast an outage.
const renewalsPerTTL = 5

var (
	errExpired  = lock.Errorf(lock.ErrLost, "Redis did not confirm it in time")
	errGone     = lock.Errorf(lock.ErrLost, "its key is gone from Redis")
	errNoAnswer = errors.New("it did not answer in time")
)

// ticket is a place in a queue and then, once it is granted, a lock.Grant.
type ticket struct {
	link  *link
	id    string
	claim lock.Claim
	party func() *lock.Party
	// uncharge is called when the ticket is out of the server.
	uncharge func()
	created  time.Time
	ctx      context.Context
	lose     context.CancelCauseFunc
	// These close at the server's first answer, at the grant, and when the ticket is out of the server.
	answered, granted, removed chan struct{}

	// The rest is guarded by Store.mu.
	token      int64
	validUntil time.Time
	// due is when the server must next hear of the ticket, and queued means that it is about to.
	due    time.Time
	queued bool
	// noted is the party that the server was last told of, and notedLinger the warning that went with it.
	noted       *lock.Party
	notedLinger bool
	// woken is the token with which the server says that it has the lock, perhaps before the first answer is read.
	// It is not the ticket's if a join whose answer was lost has since expired, and was made anew.
	woken int64
	// holder is the record of the last holder that was in its way.
	holder string
	// trouble is why its last step failed.
	trouble error
	// strayJoin means that a join went unanswered, and may still be on its way.
	strayJoin bool

	left time.Time
	// intact means that it held the lock until it left, as far as can be known.
	intact bool
}

func (s *Store) newTicket(claim lock.Claim) *ticket {
	t := &ticket{
		claim: claim, party: claim.Callers(), uncharge: claim.Retain(), created: time.Now(),
		answered: make(chan struct{}), granted: make(chan struct{}), removed: make(chan struct{}),
	}
	t.ctx, t.lose = context.WithCancelCause(context.Background())
	s.mu.Lock()
	defer s.mu.Unlock()
	l := s.link(*claim.Lock.Redis)
	l.issued++
	t.link, t.id = l, fmt.Sprintf("%s.%d", l.id, l.issued)
	l.tickets[t.id] = t
	l.enqueue(t)
	return t
}

// nextStep says what to tell the server. The caller holds Store.mu.
func (t *ticket) nextStep() string {
	switch {
	case !t.left.IsZero() && t.strayJoin:
		return stepFlee
	case !t.left.IsZero():
		return stepLeave
	case timing.Fired(t.answered):
		return stepRenew
	default:
		return stepJoin
	}
}

func (t *ticket) mayLinger() bool { return t.claim.MayLinger && time.Since(t.created) < tendInterval }

func (t *ticket) note(party *lock.Party, mayLinger bool) []byte {
	return note{Note: lock.Note{Pod: t.link.store.pod, Party: *party, MayLinger: mayLinger}, Key: lock.EscapeKey(t.claim.Key)}.encode()
}

// hear takes in the answer to a join or a renewal that was sent at the given time. The caller holds Store.mu.
func (t *ticket) hear(r reply, sent time.Time) {
	first := !timing.Fired(t.answered)
	switch {
	case r.state == closed:
		t.lose(lock.Errorf(lock.ErrDeleted, "lock %s was deleted: apply its DistributedLock again to go on using it", t.claim.Lock.Ref))
		return
	case r.state != holding && r.state != waiting, !first && r.token != t.token:
		t.lose(errGone)
		return
	case !first && t.timeLeft() == 0:
		// Its holder may have been told that the time ran out, so a late answer must not revive it.
		return
	}
	// The server counts from when the step reached it.
	ttl := t.link.store.ttl
	t.validUntil, t.due = sent.Add(ttl-zksession.Margin(ttl)), sent.Add(ttl/renewalsPerTTL)
	if expiry := time.Now().Add(r.holderLeft); r.state == waiting && expiry.Before(t.due) {
		// A holder that has died wakes no one.
		t.due = expiry
	}
	t.holder = cmp.Or(r.holder, t.holder)
	if first {
		t.token = r.token
		defer close(t.answered)
	}
	if r.state == holding || t.woken == t.token {
		t.grant()
	}
}

// wake takes in the server's word that the ticket has the lock. The caller holds Store.mu.
func (t *ticket) wake(token int64) {
	if t.woken = token; timing.Fired(t.answered) && token == t.token {
		t.grant()
	}
}

func (t *ticket) grant() {
	if !timing.Fired(t.granted) {
		close(t.granted)
	}
}

// timeLeft loses the ticket if it has none. It reads the clock, because after a freeze no timer has fired yet. The caller holds Store.mu.
func (t *ticket) timeLeft() time.Duration {
	left := time.Until(t.validUntil)
	if left <= 0 {
		t.lose(errExpired)
	}
	if t.ctx.Err() != nil {
		return 0
	}
	return left
}

func (t *ticket) lastHolder() (record, bool) {
	t.link.store.mu.Lock()
	defer t.link.store.mu.Unlock()
	return parseRecord("", t.holder)
}

func (t *ticket) isInTrouble() bool {
	t.link.store.mu.Lock()
	defer t.link.store.mu.Unlock()
	return t.trouble != nil || !timing.Fired(t.answered)
}

// discard has the ticket removed, which the link sees through by itself.
func (t *ticket) discard() {
	t.link.store.mu.Lock()
	defer t.link.store.mu.Unlock()
	if t.left.IsZero() {
		t.left = time.Now()
		t.link.enqueue(t)
	}
}

// leave is discard, and then waits for the server. It fails with ErrLost unless the ticket held the lock.
func (t *ticket) leave(ctx context.Context) error {
	t.discard()
	select {
	case <-t.removed:
	case <-ctx.Done():
	}
	t.link.store.mu.Lock()
	defer t.link.store.mu.Unlock()
	switch {
	case !timing.Fired(t.removed) || t.trouble != nil:
		return t.link.unavailable(cmp.Or(t.trouble, errNoAnswer))
	case !t.intact:
		return errGone
	}
	return nil
}

// Token implements lock.Grant.
func (t *ticket) Token() int64 { return t.token }

// Context implements lock.Grant.
func (t *ticket) Context() context.Context { return t.ctx }

// ValidFor implements lock.Grant.
func (t *ticket) ValidFor() time.Duration {
	t.link.store.mu.Lock()
	defer t.link.store.mu.Unlock()
	return t.timeLeft()
}

// Downgrade implements lock.Grant.
func (t *ticket) Downgrade(context.Context) error {
	return lock.Errorf(lock.ErrInvalid, "a lock in Redis has no readers")
}

// Release implements lock.Grant.
func (t *ticket) Release(ctx context.Context) error {
	if t.ValidFor() == 0 {
		t.discard()
		return lock.Errorf(lock.ErrLost, "%v", context.Cause(t.ctx))
	}
	return t.leave(ctx)
}
