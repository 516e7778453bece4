package redisstore_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/redisstore"
	"github.com/zklease/zklease/test/testbed"
)

// With the long ttl, only a wake-up can grant a waiter promptly. The short one is for tests that outwait it.
const longTTL, shortTTL = time.Minute, 4 * time.Second

// site is a server of its own, with one lock.
type site struct {
	*testing.T
	server *testbed.Redis
	def    *lock.Definition
	client *redisstore.Client
	admin  *redis.Client
}

func newSite(t *testing.T, options testbed.RedisOptions) *site {
	t.Parallel()
	s := &site{T: t, server: testbed.NewRedis(t, options)}
	s.def = &lock.Definition{Ref: lock.Ref{Namespace: "team", Name: "it"}, UID: "first", Type: lock.Mutex}
	s.client = newClient(t, lock.Redis{Addresses: s.server.Addr})
	s.admin = redis.NewClient(&redis.Options{Addr: s.server.Addr})
	t.Cleanup(func() { _ = s.admin.Close() })
	return s
}

func newClient(t *testing.T, server lock.Redis) *redisstore.Client {
	client := redisstore.NewClient(server)
	t.Cleanup(client.Close)
	return client
}

type pod struct {
	*site
	store *redisstore.Queue
	def   lock.Definition
	link  *testbed.Proxy
}

func (s *site) newPod(name string, ttl time.Duration) *pod {
	p := &pod{site: s, def: *s.def, link: testbed.NewProxy(s, s.server.Addr)}
	p.def.Redis = &lock.Redis{Addresses: p.link.Addr()}
	p.store = redisstore.New(lock.Pod{Namespace: "team", Name: name}, ttl, slog.New(slog.DiscardHandler))
	s.Cleanup(p.store.Close)
	return p
}

func (p *pod) acquire(patience time.Duration, claim lock.Claim) (lock.Grant, error) {
	ctx, cancel := context.WithTimeout(p.Context(), patience)
	defer cancel()
	callers := &lock.Callers{Front: []lock.Caller{{Since: time.Now()}}}
	claim.Lock, claim.Callers = &p.def, func() *lock.Callers { return callers }
	for {
		// As the lease table does.
		if grant, err := p.store.Acquire(ctx, claim); !errors.Is(err, lock.ErrLost) {
			return grant, err
		}
	}
}

func (p *pod) try() (lock.Grant, error) {
	return p.acquire(testbed.Patience, lock.Claim{Deadline: time.Now()})
}

func (p *pod) mustAcquire() lock.Grant {
	p.Helper()
	grant, err := p.acquire(testbed.Patience, lock.Claim{})
	testbed.Must(p, err)
	return grant
}

// queue returns once the pod is the given number in line, with a function that waits for its grant.
func (p *pod) queue(place int) func() lock.Grant {
	p.Helper()
	outcome := sync.OnceValues(func() (lock.Grant, error) { return p.acquire(testbed.Patience, lock.Claim{}) })
	go func() { _, _ = outcome() }()
	p.awaitTickets(place)
	return func() lock.Grant {
		p.Helper()
		grant, err := outcome()
		testbed.Must(p, err)
		return grant
	}
}

func (s *site) awaitTickets(count int) {
	s.Helper()
	testbed.Eventually(s, func() error {
		sample, err := s.client.Survey(s.Context(), s.def, "")
		if err == nil && len(sample.Places) != count {
			return fmt.Errorf("the lock has %d tickets, want %d", len(sample.Places), count)
		}
		return err
	})
}

func (s *site) wantError(got, want error) {
	s.Helper()
	if !errors.Is(got, want) {
		s.Fatalf("got %v, want %v", got, want)
	}
}

func (s *site) awaitLoss(grant lock.Grant) {
	s.Helper()
	testbed.Eventually(s, func() error {
		if grant.Context().Err() == nil {
			return errors.New("the holder has not been told")
		}
		return nil
	})
	s.wantError(context.Cause(grant.Context()), lock.ErrLost)
}
