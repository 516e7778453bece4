package zkstore

import (
	"container/list"
	"context"
	"sync"

	"github.com/zklease/zklease/internal/lock"
)

// maxGroup is how many tickets one write makes. Each has a note, which can be large.
const maxGroup = 16

// arrivals keeps a pod's callers in order until each has a ticket, through an outage too.
// The first in each queue's list makes its ticket, and in the same write those of some behind it.
type arrivals struct {
	mu      sync.Mutex
	byQueue map[queueID]*list.List
}

// arrival is a request's entry in such a list.
type arrival struct {
	element *list.Element
	// first closes when no other is ahead of it.
	first chan struct{}
	// grouped is set once another may be making its ticket. It must then stay until it is first, when made has that ticket or nil.
	grouped bool
	made    *ticket
}

// await returns when the request is first, unless ctx ends before. It must then call leave.
func (a *arrivals) await(ctx context.Context, r *request) error {
	a.mu.Lock()
	waiting := a.byQueue[r.queueID()]
	if r.first = make(chan struct{}); waiting == nil {
		waiting = list.New()
		a.byQueue[r.queueID()] = waiting
		close(r.first)
	}
	r.element = waiting.PushBack(r)
	a.mu.Unlock()
	select {
	case <-r.first:
		return nil
	case <-ctx.Done():
	}
	a.mu.Lock()
	stays := r.grouped || waiting.Front() == r.element
	if !stays {
		waiting.Remove(r.element)
	}
	a.mu.Unlock()
	if !stays {
		return errNoAnswer
	}
	<-r.first
	return nil
}

// leave lets the next request be first. It may be called twice.
func (a *arrivals) leave(r *request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.element == nil {
		return
	}
	waiting := a.byQueue[r.queueID()]
	waiting.Remove(r.element)
	if r.element = nil; waiting.Len() == 0 {
		delete(a.byQueue, r.queueID())
	} else {
		close(waiting.Front().Value.(*request).first)
	}
}

// group returns the first request, and those behind it that can share its write. The write's tokens are shared out equally.
func (a *arrivals) group(first *request) []*request {
	a.mu.Lock()
	defer a.mu.Unlock()
	group, tokens := []*request{first}, first.claim.Riders
	for e := first.element.Next(); e != nil && len(group) < maxGroup; e = e.Next() {
		next := e.Value.(*request)
		if tokens = max(tokens, next.claim.Riders); next.def != first.def || (len(group)+1)*tokens > lock.TokensPerGrant {
			break
		}
		next.grouped, group = true, append(group, next)
	}
	return group
}
