package redisstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
)

// renewalsPerTTL leaves a ticket four fifths of its time, at the least, in which to outlast an outage.
const renewalsPerTTL = 5

var (
	errExpired  = lock.Errorf(lock.ErrLost, "Redis did not confirm it in time")
	errGone     = lock.Errorf(lock.ErrLost, "its key is gone from Redis")
	errNoAnswer = errors.New("it did not answer in time")
)

// state is how far a ticket has come. It only moves on, and always ends by leaving.
//
// The server has a record of it at most from joining until removed. It may be counted
// on only while it is holding, and its context and validUntil both last.
type state int

const (
	joining state = iota
	waiting
	holding
	leaving
	removed
)

// ticket is a place in a queue and then, once it is granted, a lock.Grant.
type ticket struct {
	link  *link
	id    string
	claim lock.Claim
	// uncharge is called when the ticket is out of the server.
	uncharge func()
	created  time.Time
	ctx      context.Context
	lose     context.CancelCauseFunc
	// moved tells Acquire of a new state, and done closes at the last.
	moved, done chan struct{}

	// The rest is guarded by Queue.mu.
	state state
	// token is zero until the server has answered.
	token      int64
	validUntil time.Time
	// due is when the server must next hear of the ticket, and queued means that it is about to.
	due    time.Time
	queued bool
	// noted is who the server was last told of.
	noted *lock.Callers
	// woken is the token with which the server says that it has the lock, perhaps before the first answer is read.
	// It is not the ticket's if a join whose answer was lost has since expired, and was made anew.
	woken int64
	// holder is the record of the last holder that was in its way.
	holder string
	rivals int
	// lastErr is why its last step failed.
	lastErr error
	// joinUnanswered means that a join may still be on its way.
	joinUnanswered bool

	left time.Time
	// heldToEnd means that it held the lock until it left, as far as can be known.
	heldToEnd bool
}

func (q *Queue) newTicket(claim lock.Claim) *ticket {
	t := &ticket{
		claim: claim, uncharge: claim.Retain(), created: time.Now(),
		moved: make(chan struct{}, 1), done: make(chan struct{}),
	}
	t.ctx, t.lose = context.WithCancelCause(context.Background())
	q.mu.Lock()
	defer q.mu.Unlock()
	l := q.link(*claim.Lock.Redis)
	l.issued++
	t.link, t.id = l, fmt.Sprintf("%s.%d", l.id, l.issued)
	l.tickets[t.id] = t
	l.enqueue(t)
	return t
}

// nextStep says what to tell the server. The caller holds Queue.mu.
func (t *ticket) nextStep() string {
	switch {
	case t.state == leaving && t.joinUnanswered:
		return stepFlee
	case t.state == leaving:
		return stepLeave
	case t.state == joining:
		return stepJoin
	default:
		return stepRenew
	}
}

func (t *ticket) note(callers *lock.Callers) []byte {
	common := lock.Note{Format: lock.Format, Pod: t.link.queue.pod, Callers: *callers}
	data, _ := json.Marshal(note{Note: common, Key: lock.EscapeKey(t.claim.Key)}) // Nothing in a note lacks a JSON form.
	return data
}

// hear takes in the answer to a join or a renewal that was sent at the given time. The caller holds Queue.mu.
func (t *ticket) hear(r reply, sent time.Time) {
	first := t.token == 0
	switch {
	case r.state == replyClosed:
		t.lose(lock.Errorf(lock.ErrDeleted, "lock %s is being deleted, or is not Ready: see its DistributedLock", t.claim.Lock.Ref))
		return
	case r.state != replyHolding && r.state != replyWaiting, !first && r.token != t.token:
		t.lose(errGone)
		return
	case !first && t.timeLeft() == 0:
		// Its holder may have been told that the time ran out, so a late answer must not revive it.
		return
	}
	// The server counts from when the step reached it.
	ttl := t.link.queue.ttl
	t.validUntil, t.due = sent.Add(ttl-timing.Margin(ttl)), sent.Add(ttl/renewalsPerTTL)
	if expiry := time.Now().Add(r.holderLeft); r.state == replyWaiting && expiry.Before(t.due) {
		// A holder that has died wakes no one.
		t.due = expiry
	}
	t.holder = cmp.Or(r.holder, t.holder)
	if first {
		t.token = r.token
	}
	if first && r.state == replyWaiting {
		t.rivals = 1
	}
	if r.state == replyHolding || t.woken == t.token {
		t.advance(holding)
	}
	t.advance(waiting)
}

// wake takes in the server's word that the ticket has the lock. The caller holds Queue.mu.
func (t *ticket) wake(token int64) {
	if t.woken = token; token == t.token {
		t.advance(holding)
	}
}

// advance never takes a ticket back, whatever answers are still on their way. The caller holds Queue.mu.
func (t *ticket) advance(to state) {
	if to > t.state {
		t.state = to
		select {
		case t.moved <- struct{}{}:
		default:
		}
	}
}

// timeLeft loses the ticket if it has none. It reads the clock, because after a freeze no timer has fired yet. The caller holds Queue.mu.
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

// progress returns the ticket's state, and the last holder that was in its way. That has no Note if there was none.
func (t *ticket) progress() (state, record) {
	t.link.queue.mu.Lock()
	state, text := t.state, t.holder
	t.link.queue.mu.Unlock()
	holder, _ := parseRecord("", text)
	return state, holder
}

func (t *ticket) isUnanswered() bool {
	t.link.queue.mu.Lock()
	defer t.link.queue.mu.Unlock()
	return t.lastErr != nil || t.token == 0
}

// discard has the ticket removed, which the link sees through by itself.
func (t *ticket) discard() {
	t.link.queue.mu.Lock()
	defer t.link.queue.mu.Unlock()
	if t.state < leaving {
		t.state, t.left = leaving, time.Now()
		t.link.enqueue(t)
	}
}

// leave is discard, and then waits for the server. It fails with ErrLost unless the ticket held the lock.
func (t *ticket) leave(ctx context.Context) error {
	t.discard()
	select {
	case <-t.done:
	case <-ctx.Done():
	}
	t.link.queue.mu.Lock()
	defer t.link.queue.mu.Unlock()
	switch {
	case t.state != removed || t.lastErr != nil:
		return t.link.unavailable(cmp.Or(t.lastErr, errNoAnswer))
	case !t.heldToEnd:
		return errGone
	}
	return nil
}

// Token implements lock.Grant.
func (t *ticket) Token() int64 { return t.token }

// Tokens implements lock.Grant.
func (*ticket) Tokens() int { return lock.TokensPerGrant }

// Limit implements lock.Grant.
func (*ticket) Limit() int { return 0 }

// Rivals implements lock.Grant.
func (t *ticket) Rivals() int { return t.rivals }

// Describe implements lock.Grant.
func (t *ticket) Describe() { t.renew() }

// renew tells the server of the ticket's callers, and hears from it who holds the lock.
func (t *ticket) renew() {
	t.link.queue.mu.Lock()
	defer t.link.queue.mu.Unlock()
	t.link.enqueue(t)
}

// Connected implements lock.Grant.
func (t *ticket) Connected() bool { return !t.isUnanswered() }

// Context implements lock.Grant.
func (t *ticket) Context() context.Context { return t.ctx }

// ValidFor implements lock.Grant.
func (t *ticket) ValidFor() time.Duration {
	t.link.queue.mu.Lock()
	defer t.link.queue.mu.Unlock()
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
