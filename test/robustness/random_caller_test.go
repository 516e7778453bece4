package robustness

import (
	"cmp"
	"context"
	"encoding/json"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/zklease/zklease/test/robustness/history"
	"github.com/zklease/zklease/test/testbed"
)

// caller is one thread of an app. It records what it was told, and fails the test at an answer that
// no fault excuses.
type caller struct {
	*world
	// id is unique in the world, and index among its habit's callers in its pod.
	id, index int
	pod       *pod
	random    *rand.Rand
	// traffic ends when the round does.
	traffic context.Context
}

type want struct {
	Name    string `json:"name"`
	Key     string `json:"key,omitempty"`
	Mode    string `json:"mode,omitempty"`
	Permits int    `json:"permits,omitempty"`
}

type request struct {
	Locks     []want `json:"locks"`
	Wait      string `json:"wait,omitempty"`
	TTL       string `json:"ttl,omitempty"`
	Reenter   string `json:"reenter,omitempty"`
	Container string `json:"container,omitempty"`
	// key is the Idempotency-Key, if any.
	key string
}

// lease is a grant, and how far its holder has been told that it reaches.
type lease struct {
	testbed.Reply
	caller        *caller
	request       request
	entitledUntil time.Time
	lost          bool
}

// call gives up only when the sidecar is stuck, which no fault lasts long enough to excuse.
func (c *caller) call(do func(context.Context) testbed.Reply) testbed.Reply {
	ctx, cancel := context.WithTimeout(context.Background(), testbed.Patience)
	defer cancel()
	reply := do(ctx)
	if ctx.Err() != nil {
		c.t.Errorf("%s did not answer: %v", c.pod.URL, reply)
	}
	return reply
}

func (c *caller) send(ctx context.Context, r request) testbed.Reply {
	sent := r
	sent.Locks = slices.Clone(r.Locks)
	for i, w := range r.Locks {
		sent.Locks[i].Name = c.locks[w.Name].Name
	}
	body, err := json.Marshal(sent)
	if err != nil {
		panic(err)
	}
	return c.pod.WithKey(r.key).Call(ctx, http.MethodPost, "/v1/acquire", string(body))
}

// acquire returns nil if the request was refused, or the sidecar is down.
func (c *caller) acquire(r request) *lease {
	what := "lock " + r.Locks[0].Name
	if len(r.Locks) > 1 {
		// These are drawn by chance, and any one lock may seldom be among them.
		what = "several locks"
	}
	grants, _ := c.served.LoadOrStore(c.pod.Pod+" on "+what, new(atomic.Int64))
	reply := c.call(func(ctx context.Context) testbed.Reply { return c.send(ctx, r) })
	switch code := reply.Code; {
	case reply.Status == http.StatusOK:
		grants.(*atomic.Int64).Add(1)
		for _, w := range r.Locks {
			c.granted.Store(w.Name, true)
		}
		return &lease{Reply: reply, caller: c, request: r, entitledUntil: promisedUntil(reply)}
	case reply.Err != nil, code == "busy", code == "unavailable":
	case code == "lease_lost" && (r.Reenter != "" || strings.HasSuffix(r.Locks[0].Name, "forced")):
	case (code == "lock_deleted" || code == "unknown_lock") && r.Locks[0].Name == "remade":
	default:
		c.t.Errorf("%+v: %v", r, reply)
	}
	c.refusals.Add(1)
	time.Sleep(50 * time.Millisecond)
	return nil
}

// confirm notes that the sidecar vouched for the lease at or after some moment.
func (l *lease) confirm(until time.Time) {
	if l.lost {
		l.caller.t.Errorf("lease %s was lost and came back", l.ID)
	}
	if until.After(l.entitledUntil) {
		l.entitledUntil = until
	}
}

func (l *lease) look() {
	c := l.caller
	switch reply := c.call(func(ctx context.Context) testbed.Reply { return c.pod.Look(ctx, l.ID) }); {
	case reply.Status == http.StatusOK:
		l.confirm(promisedUntil(reply))
	case reply.Status == http.StatusGone:
		l.lost = true
	case reply.Err == nil:
		c.t.Errorf("looking at lease %s: %v", l.ID, reply)
	}
}

// keep holds the lease for a while, and keeps asking about it. Told that it is lost, it still uses
// up what it had been promised, as a holder that had not heard would.
func (l *lease) keep(length time.Duration) {
	const interval = 100 * time.Millisecond
	end := time.Now().Add(length)
	for time.Until(end) > interval {
		if l.look(); l.caller.traffic.Err() != nil || l.lost && time.Now().After(l.entitledUntil) {
			return
		}
		time.Sleep(interval)
	}
	time.Sleep(time.Until(end))
}

func (l *lease) release() {
	c, letGo := l.caller, time.Now()
	var reply testbed.Reply
	tries := 0
	if err := testbed.Poll(func() error {
		tries++
		reply = c.call(func(ctx context.Context) testbed.Reply { return c.pod.Release(ctx, l.ID) })
		return reply.Err
	}); err != nil {
		c.t.Errorf("releasing lease %s: %v", l.ID, err)
	}
	switch {
	case reply.Status == http.StatusNoContent, reply.Status == http.StatusAccepted:
		l.confirm(letGo)
	case reply.Status == http.StatusGone:
		c.losses.Add(1)
	case reply.Status != http.StatusNotFound || tries == 1:
		c.t.Errorf("releasing lease %s: %v", l.ID, reply)
	}
	c.operations.Add(1)
	if letGo.After(l.entitledUntil) {
		letGo = l.entitledUntil
	}
	l.record(letGo)
}

func (l *lease) record(until time.Time) {
	c := l.caller
	c.operations.Add(1)
	for i, w := range l.request.Locks {
		token := l.Locks[i].Token
		if token <= 0 {
			c.t.Errorf("no token in %v", l.Reply)
		}
		// In ZooKeeper, the low byte counts the callers that have shared a place in the queue.
		if token&0xff != 0 && l.request.Reenter == "" && !strings.HasPrefix(w.Name, "redis") {
			c.turns.Add(1)
		}
		c.history.Add(history.Hold{
			Lock: strings.TrimSuffix(w.Name+"/"+w.Key, "/"), Client: c.id, Lease: l.ID, Root: cmp.Or(l.request.Reenter, l.ID),
			Shared: w.Mode == "read", Permits: w.Permits, Token: token,
			Asked: l.Sent.Sub(c.began), Granted: l.Received.Sub(c.began), Until: until.Sub(c.began),
		})
	}
}
