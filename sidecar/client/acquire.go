package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"
	"unicode/utf8"
)

// Mode is a side of a ReadWrite lock.
type Mode string

// The sides of a ReadWrite lock. The default is Write.
const (
	Read  Mode = "read"
	Write Mode = "write"
)

// Lock says which lock is wanted. Only Name is always needed.
type Lock struct {
	// Name is the DistributedLock's.
	Name string `json:"name"`
	// Namespace is that of a lock which another namespace shares with this one.
	Namespace string `json:"namespace,omitempty"`
	// Key is required on a keyed lock.
	Key string `json:"key,omitempty"`
	// Mode is for a ReadWrite lock.
	Mode Mode `json:"mode,omitempty"`
	// Permits is how many to take of a Semaphore, one by default.
	Permits int `json:"permits,omitempty"`
}

// Option changes how locks are asked for.
type Option func(*request)

// Wait limits the time in the queue, after which the error is [ErrBusy]. Zero tries once.
func Wait(limit time.Duration) Option {
	return func(r *request) { r.wait, r.Wait = limit, max(limit, 0).String() }
}

// Owner labels the caller in the lock's status. It confers nothing.
func Owner(label string) Option { return func(r *request) { r.Owner = label } }

// Reenter gives a further lease, at once, on locks that the lease with this id holds.
func Reenter(id string) Option { return func(r *request) { r.Reenter = id } }

// IdempotencyKey makes a request safe to repeat: with the same key, a UUID, a retry gets the lease that the first one got.
func IdempotencyKey(key string) Option { return func(r *request) { r.key = key } }

type request struct {
	Locks     []Lock `json:"locks"`
	Wait      string `json:"wait,omitempty"`
	TTL       string `json:"ttl,omitempty"`
	Hold      bool   `json:"hold,omitempty"`
	Owner     string `json:"owner,omitempty"`
	Container string `json:"container,omitempty"`
	Reenter   string `json:"reenter,omitempty"`

	wait time.Duration
	key  string
}

// Acquire waits for a lock until it is granted, its [Wait] runs out, or ctx ends.
// The lease does not end with ctx: release it.
func (c *Client) Acquire(ctx context.Context, lock Lock, options ...Option) (*Lease, error) {
	return c.AcquireAll(ctx, []Lock{lock}, options...)
}

// AcquireAll is [Client.Acquire] for several locks as one lease, all or none.
// Callers that hold nothing else cannot deadlock, in whatever order they list them.
func (c *Client) AcquireAll(ctx context.Context, locks []Lock, options ...Option) (*Lease, error) {
	asked := time.Now()
	granted, err := c.acquire(ctx, request{Locks: locks, Hold: true}, options)
	if err != nil {
		return nil, err
	}
	return c.follow(ctx, granted, asked)
}

// AcquireDetached takes a lease that outlives this process, and that nothing watches.
// It lasts until [Client.Release] or, unless ttl is zero, until ttl passes without a [Client.Renew].
func (c *Client) AcquireDetached(ctx context.Context, locks []Lock, ttl time.Duration, options ...Option) (Grant, error) {
	r := request{Locks: locks}
	if ttl != 0 {
		r.TTL = ttl.String()
	}
	granted, err := c.acquire(ctx, r, options)
	if err != nil {
		return Grant{}, err
	}
	granted.hangUp()
	return granted.first.Grant, nil
}

// answer is the reply to an acquire, whose first line has been read.
type answer struct {
	first  line
	rest   *json.Decoder
	hangUp func()
}

// line is a lease as the sidecar writes it.
type line struct {
	Grant
	State      string `json:"state"`
	Reason     string `json:"reason"`
	ValidForMs int64  `json:"validForMs"`
}

func (l line) validFor() time.Duration { return time.Duration(l.ValidForMs) * time.Millisecond }

func (c *Client) acquire(ctx context.Context, r request, options []Option) (*answer, error) {
	r.Container = c.container
	for _, option := range options {
		option(&r)
	}
	for _, lock := range r.Locks {
		if !utf8.ValidString(lock.Key) {
			// JSON would make it another key.
			return nil, &Error{codeInvalid, fmt.Sprintf("the key %q is not UTF-8", lock.Key)}
		}
	}
	text, err := json.Marshal(r)
	if err != nil {
		return nil, err
	}
	if r.Wait != "" {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadlineCause(ctx, time.Now().Add(max(r.wait, storeTimeout)).Add(lateness), c.noAnswer(errOverdue))
		defer cancel()
	}

	// The connection of a held lease outlasts ctx, which bounds only the wait.
	connection, disconnect := context.WithCancel(context.WithoutCancel(ctx))
	keep := context.AfterFunc(ctx, disconnect)
	granted := &answer{}
	var body io.ReadCloser
	if body, err = c.open(connection, http.MethodPost, "/v1/acquire", text, r.key); err == nil {
		granted.rest, granted.hangUp = json.NewDecoder(body), func() { _ = body.Close(); disconnect() }
		if err = granted.rest.Decode(&granted.first); err != nil || granted.first.ID == "" || len(granted.first.Locks) != len(r.Locks) {
			err = c.noAnswer(errors.New("its reply is not a lease"))
		}
	}
	// A detached lease is not undone by hanging up, so one that has arrived is handed over.
	if !keep() && (r.Hold || err != nil) {
		err = context.Cause(ctx)
	}
	if err != nil {
		disconnect()
		return nil, err
	}
	return granted, nil
}
