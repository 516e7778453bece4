package zkstore

import (
	"container/list"
	"context"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// line is the tickets that this pod has waiting in one queue, in the queue's order.
//
// None can be granted before the first, so only the first looks at ZooKeeper, and it hands
// what it has seen to the next. The others wait in memory, and cost nothing whatever changes.
type line struct {
	id lineID
	// listing belongs to the first ticket. It is nil if the queue must be listed.
	listing *zkformat.Listing
	// permitsInUse were counted since the listing last changed, and under the definition countedUnder, unless that is nil.
	permitsInUse int
	countedUnder *definition

	// The rest is guarded by Queue.mu.
	waiting list.List
	// wanted is the permits that they want. On another lock, which has none, it counts those that are not readers.
	wanted int
	// blocked is closed while the first is known to have something in its way, and stuck while that is not transient.
	blocked, stuck chan struct{}
	// tries counts the tickets to whom that difference matters, and lookAgain makes the first find it out.
	tries     int
	lookAgain chan struct{}
}

type lineID struct {
	session *zksession.Session
	queue   string
	// only is set on the line of a ticket that has left the pod's, and must wait again.
	only *ticket
}

// position is a ticket's, in its line.
type position struct {
	*line
	queue   *Queue
	element *list.Element
	isTry   bool
	wants   int
	// first closes when no other is ahead of it.
	first chan struct{}
}

// joinLine must be called in the order in which the tickets were made.
func (r *request) joinLine(id lineID) *position {
	q := r.queue
	p := &position{queue: q, wants: max(r.claim.Permits, 1), first: make(chan struct{})}
	if r.claim.Mode == lock.Read {
		p.wants = 0
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if p.line = q.lines[id]; p.line == nil {
		p.line = &line{id: id, blocked: make(chan struct{}), stuck: make(chan struct{}), lookAgain: make(chan struct{}, 1)}
		q.lines[id] = p.line
		close(p.first)
	} else if p.wanted+p.wants > r.def.Permits {
		// The lock goes to this pod's earlier tickets, however soon its holders leave.
		r.isTry = false
	}
	p.wanted += p.wants
	p.element = p.waiting.PushBack(p)
	if p.isTry = r.isTry; p.isTry {
		p.tries++
	}
	if p.isTry && !timing.Fired(p.first) {
		// Permits can have come free since the first last looked, as it watches only the ticket ahead.
		p.stuck = closedIf(false, p.stuck)
		select {
		case p.lookAgain <- struct{}{}:
		default:
		}
	}
	return p
}

func (p *position) leave() {
	p.queue.mu.Lock()
	defer p.queue.mu.Unlock()
	if p.isTry {
		p.tries--
	}
	p.wanted -= p.wants
	p.waiting.Remove(p.element)
	if next := p.waiting.Front(); next == nil {
		delete(p.queue.lines, p.id)
	} else if timing.Fired(p.first) {
		p.tell(false, false)
		close(next.Value.(*position).first)
	}
}

// tell lets the others know what the first has found. The caller holds Queue.mu.
func (l *line) tell(blocked, stuck bool) {
	l.blocked, l.stuck = closedIf(blocked, l.blocked), closedIf(stuck, l.stuck)
}

// closedIf closes the signal, or replaces one that is closed and should not be.
func closedIf(closed bool, signal chan struct{}) chan struct{} {
	switch was := timing.Fired(signal); {
	case closed && !was:
		close(signal)
	case was && !closed:
		return make(chan struct{})
	}
	return signal
}

// awaitFront returns once the ticket exists with nothing in its way, and has then left its line.
func (r *request) awaitFront(ctx context.Context, t *ticket, p *position) error {
	defer p.leave()
	if err := r.awaitFirst(ctx, p); err != nil {
		return err
	}
	for {
		obstacle, err := r.findObstacle(ctx, t, p.line)
		if err != nil || obstacle == nil {
			return err
		}
		ahead := len(p.listing.Ahead(t.node))
		t.rivals = max(t.rivals, ahead, 1)
		r.queue.mu.Lock()
		anyTry, alone := p.tries > 0, p.waiting.Len() == 1
		r.queue.mu.Unlock()
		if anyTry {
			if err := r.judge(t, p.listing, obstacle); err != nil {
				return err
			}
			obstacle.transient = obstacle.transient && r.hasGrace(obstacle)
		}
		if alone || ahead < namesPerRead && ahead*namesPerRead > p.listing.Len() {
			// No one is there to share this listing. Or the next change is likely a hand-over,
			// when a new one will be quicker than asking after each node that was ahead.
			p.listing = nil
		}
		r.queue.mu.Lock()
		p.tell(true, anyTry && !obstacle.transient)
		r.queue.mu.Unlock()
		if err := r.await(ctx, obstacle, p.lookAgain); err != nil {
			return err
		}
		r.queue.mu.Lock()
		p.tell(false, false)
		r.queue.mu.Unlock()
	}
}

// awaitFirst waits behind this pod's own tickets. Its deadline ends that only once the first is
// known to be blocked, because until then both may be about to be granted.
func (r *request) awaitFirst(ctx context.Context, p *position) error {
	if timing.Fired(p.first) {
		return nil
	}
	// When thousands give up together, a caller's time can end before its request has had the processor.
	// It is then told that the lock is busy, which is true: the tickets ahead of it kept it waiting.
	// A try has more time than it asked for, and can spend it all behind tickets that are being granted.
	if !p.isTry {
		r.verdict.Store(&lock.ErrBusy)
	}
	signal := func(which *chan struct{}) <-chan struct{} {
		r.queue.mu.Lock()
		defer r.queue.mu.Unlock()
		return *which
	}
	if err := r.stayInLine(ctx, p, r.claim.Deadline, nil); err != nil {
		return err
	}
	if p.isTry {
		return r.stayInLine(ctx, p, time.Time{}, signal(&p.stuck))
	}
	return r.stayInLine(ctx, p, time.Time{}, signal(&p.blocked))
}

// stayInLine returns nil once the ticket is first or the time has come, if there is one. It fails if hopeless closes before.
func (r *request) stayInLine(ctx context.Context, p *position, until time.Time, hopeless <-chan struct{}) error {
	var timeUp <-chan time.Time
	if !until.IsZero() {
		timeUp = time.After(time.Until(until))
	}
	for !timing.Fired(p.first) {
		select {
		case <-p.first:
		case <-timeUp:
			return nil
		case <-hopeless:
			return r.gaveUp(lock.ErrBusy)
		case <-ctx.Done():
			if p.isTry {
				return r.gaveUp(errNoAnswer)
			}
			return r.gaveUp(lock.ErrBusy)
		}
	}
	return nil
}
