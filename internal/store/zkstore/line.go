package zkstore

import (
	"container/list"
	"context"
	"errors"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// namesPerRead is about how many names in a listing cost as much as reading one node.
const namesPerRead = 128

// line is the tickets that this pod has waiting in one queue, in the queue's order.
//
// None can be granted before the first, so only the first looks at ZooKeeper, and it hands
// what it has seen to the next. The others wait in memory, and cost nothing whatever changes.
type line struct {
	id lineID
	// listing belongs to the first ticket. It is nil if the queue must be listed.
	listing *zkformat.Listing

	// The rest is guarded by Queue.mu.
	waiting list.List
	// blocked is closed while the first is known to have something in its way, and stuck while that is not transient.
	blocked, stuck chan struct{}
	// tries counts the tickets to whom that difference matters, and lookAgain makes the first find it out.
	tries     int
	lookAgain chan struct{}
}

type lineID struct {
	session *zksession.Session
	queue   string
}

// position is a ticket's, in its line.
type position struct {
	*line
	queue   *Queue
	element *list.Element
	isTry   bool
	// first closes when no other is ahead of it.
	first chan struct{}
}

// joinLine must be called in the order in which the tickets were made.
func (r *request) joinLine(t *ticket) *position {
	q, id := r.queue, lineID{t.session, t.site.Queue}
	p := &position{queue: q, isTry: r.isTry(), first: make(chan struct{})}
	q.mu.Lock()
	defer q.mu.Unlock()
	if p.line = q.lines[id]; p.line == nil {
		p.line = &line{id: id, blocked: make(chan struct{}), stuck: make(chan struct{}), lookAgain: make(chan struct{}, 1)}
		q.lines[id] = p.line
		close(p.first)
	}
	p.element = p.waiting.PushBack(p)
	if p.isTry {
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
		obstacle, err := r.findObstacle(t, p.line)
		if err != nil || obstacle == nil {
			return err
		}
		r.queue.mu.Lock()
		anyTry, alone := p.tries > 0, p.waiting.Len() == 1
		r.queue.mu.Unlock()
		transient := false
		if anyTry {
			if transient, err = r.isTransient(ctx, t, obstacle); err != nil {
				return err
			}
		}
		if ahead := p.listing.Ahead(t.node); alone || ahead < namesPerRead && ahead*namesPerRead > p.listing.Len() {
			// No one is there to share this listing. Or the next change is likely a hand-over,
			// when a new one will be quicker than asking after each node that was ahead.
			p.listing = nil
		}
		r.queue.mu.Lock()
		p.tell(true, anyTry && !transient)
		r.queue.mu.Unlock()
		if err := r.await(ctx, transient, obstacle.changed, p.lookAgain); err != nil {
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
	r.verdict.Store(&lock.ErrBusy)
	signal := func(which *chan struct{}) <-chan struct{} {
		r.queue.mu.Lock()
		defer r.queue.mu.Unlock()
		return *which
	}
	if err := r.stayInLine(ctx, p, r.claim.Deadline, nil); err != nil {
		return err
	}
	if p.isTry {
		if err := r.stayInLine(ctx, p, r.began.Add(transientGrace), signal(&p.stuck)); err != nil {
			return err
		}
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
			return r.gaveUp()
		case <-ctx.Done():
			return r.gaveUp()
		}
	}
	return nil
}

// obstacle is the nearest node that keeps a ticket waiting.
type obstacle struct {
	note    lock.Note
	changed <-chan struct{}
}

// findObstacle returns nil if there is none. It asks after the nodes of the line's
// listing one by one, until so many have gone that a new listing would have cost less.
func (r *request) findObstacle(t *ticket, l *line) (*obstacle, error) {
	// queueChanged is set once a node has been found unreadable, which leaves the whole queue to watch.
	var queueChanged <-chan struct{}
	for gone, hidden := 0, false; ; {
		fresh := l.listing == nil
		if fresh {
			var names []string
			var err error
			if hidden {
				names, _, queueChanged, err = t.session.WatchChildren(t.site.Queue)
			} else {
				names, _, err = t.session.Children(t.site.Queue)
			}
			if err != nil && !errors.Is(err, zk.ErrNoNode) {
				return nil, err
			}
			l.listing, gone = zkformat.NewListing(names), 0
		}
		blocker, listed := l.listing.Blocker(t.node)
		switch {
		case !listed && fresh:
			return nil, errTicketGone
		case !listed:
			l.listing = nil
			continue
		case blocker.Name == "" && fresh:
			return nil, nil
		case blocker.Name == "":
			return nil, t.checkNode()
		}

		data, _, changed, err := t.session.WatchData(t.site.Queue + "/" + blocker.Name)
		switch {
		case errors.Is(err, zk.ErrNoNode):
			l.listing.Gone(blocker)
			if gone++; gone*namesPerRead > l.listing.Len() || r.def.Open && blocker.Kind == zkformat.KindWrite {
				l.listing = nil
			}
		case errors.Is(err, zk.ErrNoAuth) && !hidden:
			l.listing, hidden = nil, true
		case errors.Is(err, zk.ErrNoAuth):
			return &obstacle{changed: queueChanged}, nil
		default:
			note, _ := lock.DecodeNote(data)
			return &obstacle{note, changed}, err
		}
	}
}

// isTransient reports whether an obstacle is about to go. A semaphore's gate is held only in passing while there is room.
func (r *request) isTransient(ctx context.Context, t *ticket, ahead *obstacle) (bool, error) {
	if ahead.note.MayLinger || t.site.Leases == "" {
		return ahead.note.MayLinger, nil
	}
	needed := max(r.claim.Permits, ahead.note.Permits)
	room, err := r.room(ctx, t, needed, true)
	return room.lingering || room.free >= needed, err
}
