package redisstore

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
)

const (
	// tendInterval is how often tickets are looked over, and so how soon a step that failed is taken again.
	tendInterval = 125 * time.Millisecond
	// idleTime is how long a link outlasts its last ticket.
	idleTime = time.Minute
	// maxBatch keeps one pod from holding up the server's other clients.
	maxBatch = 256
)

// link keeps a server in step with this pod's tickets. One goroutine sends all
// their steps, so those of one ticket stay in order, and those that pile up go together.
type link struct {
	*Client
	queue *Queue
	// id is random. It begins the id of each ticket, and ends the name of the channel.
	id     string
	cancel context.CancelFunc
	kick   chan struct{}
	// runID names the server that last answered, and lastStep says when each lock was last used. They are the sending goroutine's.
	runID    string
	lastStep map[lock.Ref]time.Time

	// The rest is guarded by Queue.mu.
	tickets map[string]*ticket
	queued  []*ticket
	issued  int
	used    time.Time
	// resubscribe ends the current subscription.
	resubscribe func()
}

// startLink starts a link's goroutines. The caller holds q.mu.
func startLink(q *Queue, server lock.Redis) *link {
	ctx, cancel := context.WithCancel(context.Background())
	l := &link{
		Client: NewClient(server), queue: q, id: rand.Text(), cancel: cancel, kick: make(chan struct{}, 1), tickets: map[string]*ticket{},
		lastStep: map[lock.Ref]time.Time{}, resubscribe: func() {},
	}
	q.running.Go(func() { l.sendUntil(ctx) })
	q.running.Go(func() {
		for l.listen(ctx); timing.Pause(ctx, 2*tendInterval); {
			l.listen(ctx)
		}
	})
	q.running.Go(func() {
		for timing.Pause(ctx, tendInterval) {
			l.tend()
		}
		l.Close()
	})
	return l
}

// stop ends the link. The caller holds Queue.mu.
func (l *link) stop() {
	delete(l.queue.links, l.Server)
	l.cancel()
}

// enqueue has a ticket's next step sent. The caller holds Queue.mu.
func (l *link) enqueue(t *ticket) {
	if t.queued || t.state == removed || t.state < leaving && t.ctx.Err() != nil {
		return
	}
	t.queued, l.queued = true, append(l.queued, t)
	select {
	case l.kick <- struct{}{}:
	default:
	}
}

// forget is the end of a ticket that has left. The caller holds Queue.mu.
func (l *link) forget(t *ticket) {
	if t.state != removed {
		t.state = removed
		delete(l.tickets, t.id)
		t.uncharge()
		close(t.done)
		t.lose(nil)
	}
}

// step is one ticket's part of a batch.
type step struct {
	*ticket
	kind    string
	callers *lock.Callers
	call    *redis.Cmd
}

func (s *step) leaves() bool { return s.kind == stepLeave || s.kind == stepFlee }

func (l *link) sendUntil(ctx context.Context) {
	var lastErr error
	var askedWho time.Time
	for loaded, tick := false, time.Tick(askWhoInterval); ctx.Err() == nil; {
		steps := l.nextBatch()
		if len(steps) == 0 {
			select {
			case <-l.kick:
				continue
			case <-ctx.Done():
				return
			case <-tick:
			}
		}
		askWho := !loaded || time.Since(askedWho) > askWhoInterval/2
		if askWho {
			askedWho = time.Now()
		}
		err := l.send(ctx, steps, !loaded, askWho)
		// The server may have restarted or been replaced.
		loaded = err == nil
		if err != nil && lastErr == nil && ctx.Err() == nil {
			l.queue.log.Warn("a call to Redis failed; trying again", "error", l.unavailable(err))
		}
		lastErr = err
	}
}

func (l *link) nextBatch() []step {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	steps := make([]step, min(len(l.queued), maxBatch))
	for i, t := range l.queued[:len(steps)] {
		steps[i] = step{ticket: t, kind: t.nextStep()}
		// No other step is due until this one is answered.
		t.queued, t.due = false, time.Now().Add(l.queue.ttl)
	}
	l.queued = slices.Delete(l.queued, 0, len(steps))
	return steps
}

// send returns the first failure of any step.
func (l *link) send(ctx context.Context, steps []step, loadScript, askWho bool) error {
	pipe := l.redis.Pipeline()
	if loadScript {
		pipe.ScriptLoad(ctx, queueSource)
	}
	var who *redis.InfoCmd
	if askWho {
		who = redis.NewInfoCmd(ctx, "info", "server")
		_ = pipe.Process(ctx, who) // This only adds it to the batch.
	}
	for i := range steps {
		s := &steps[i]
		var note []byte
		if !s.leaves() {
			s.callers = s.claim.Callers()
			note = s.note(s.callers)
		}
		s.call = takeStep(ctx, pipe, s.claim.Lock, s.claim.Key, s.kind, s.id, l.queue.ttl, note)
	}
	sent := time.Now()
	_, batchErr := pipe.Exec(ctx)
	if err := cmp.Or(l.hearAll(steps, sent, batchErr), batchErr); err != nil || who == nil {
		return err
	}
	return l.noteServer(ctx, who.Item("Server", "run_id"))
}

func (l *link) hearAll(steps []step, sent time.Time, batchErr error) (failure error) {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	for _, s := range steps {
		l.lastStep[s.claim.Lock.Ref] = sent
		answer, err := readReply(s.call)
		if err != nil && s.call.Err() == nil {
			// The batch was never sent.
			err = cmp.Or(batchErr, err)
		}
		s.lastErr, failure = err, cmp.Or(failure, err)
		_, refused := errors.AsType[redis.Error](err)
		switch {
		case err != nil:
			// Once a reply has been lost, a missing lock may be our own doing.
			s.heldToEnd, s.due = s.heldToEnd || s.leaves() && !refused, sent
			s.joinUnanswered = s.joinUnanswered || s.kind == stepJoin && !refused
		case s.leaves():
			s.heldToEnd, s.holder = s.heldToEnd || answer.state == replyReleased, cmp.Or(answer.holder, s.holder)
			l.forget(s.ticket)
		default:
			s.noted = s.callers
			s.hear(answer, sent)
		}
	}
	return failure
}

// tend renews the tickets that are due, keeps their notes true, and tells holders of a loss on time.
func (l *link) tend() {
	l.queue.mu.Lock()
	if len(l.tickets) == 0 && time.Since(l.used) > idleTime {
		l.stop()
	}
	tickets := slices.Collect(maps.Values(l.tickets))
	l.queue.mu.Unlock()

	for _, t := range tickets {
		callers := t.claim.Callers()
		l.queue.mu.Lock()
		l.tendTicket(t, callers)
		l.queue.mu.Unlock()
	}
}

func (l *link) tendTicket(t *ticket, callers *lock.Callers) {
	needsStep := time.Now().After(t.due)
	switch {
	case t.state >= leaving:
		if time.Since(t.left) > l.queue.ttl {
			// It has expired by itself.
			t.lastErr = cmp.Or(t.lastErr, errNoAnswer)
			l.forget(t)
		}
	case t.state != joining && t.ctx.Err() == nil:
		if left := time.Until(t.validUntil); left < 2*tendInterval {
			time.AfterFunc(left, func() { t.ValidFor() })
		}
		needsStep = needsStep || callers != t.noted
	}
	if needsStep {
		l.enqueue(t)
	}
}

// listen wakes the tickets that the server names, until the connection fails or ctx ends.
func (l *link) listen(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.queue.mu.Lock()
	l.resubscribe = cancel
	l.queue.mu.Unlock()
	subscription := l.redis.Subscribe(ctx, wakeChannel+l.id)
	defer subscription.Close()
	defer context.AfterFunc(ctx, func() { _ = subscription.Close() })()
	for pinged := false; ; {
		received, err := subscription.ReceiveTimeout(ctx, patience)
		if silent := errors.Is(err, os.ErrDeadlineExceeded); silent && !pinged {
			pinged, err = true, subscription.Ping(ctx)
		} else {
			pinged = false
		}
		if err != nil {
			return
		}
		l.receive(received)
	}
}

func (l *link) receive(received any) {
	l.queue.mu.Lock()
	defer l.queue.mu.Unlock()
	switch received := received.(type) {
	case *redis.Message:
		id, digits, _ := strings.Cut(received.Payload, " ")
		if token, err := strconv.ParseInt(digits, 10, 64); err == nil && l.tickets[id] != nil {
			l.tickets[id].wake(token)
		}
	case *redis.Subscription:
		// What was said before now went unheard, so the waiters ask.
		for _, t := range l.tickets {
			if t.state < holding {
				l.enqueue(t)
			}
		}
	}
}
