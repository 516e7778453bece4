package controllers

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/redisstore"
	"github.com/zklease/zklease/internal/timing"
)

// redisWatcher is the operator's hand in Redis, which has no watches. Once a second
// it checks the server, and asks for a sample of each lock that is or was in use.
type redisWatcher struct {
	config redisstore.Config
	queue  *lockQueue
	log    *slog.Logger
	// checked closes when there is a first verdict.
	checked chan struct{}

	mu sync.Mutex
	// client is nil if no Redis is configured.
	client *redisstore.Client
	// refusal is why no lock can be kept on the server, or nil.
	refusal *zkadmin.Refusal
	// locks are those with the backend Redis, and whether their last sample had anyone in it.
	locks map[lock.Ref]bool
}

func newRedisWatcher(config redisstore.Config, queue *lockQueue, log *slog.Logger) (*redisWatcher, error) {
	w := &redisWatcher{config: config, queue: queue, log: log, checked: make(chan struct{}), locks: map[lock.Ref]bool{}}
	server, err := config.Server()
	if server != nil {
		w.client = redisstore.NewClient(*server)
	} else {
		w.refusal = zkadmin.Refuse(v1alpha1.ReasonRedisNotConfigured,
			"this installation has no Redis: have the chart's redis.address (the operator's --redis) set, or create the lock again without backend")
		close(w.checked)
	}
	return w, err
}

// Start implements manager.Runnable.
func (w *redisWatcher) Start(ctx context.Context) error {
	if w.client == nil {
		return nil
	}
	w.look(ctx)
	close(w.checked)
	for timing.Pause(ctx, statusGap) {
		w.look(ctx)
	}
	w.client.Close()
	return nil
}

func (w *redisWatcher) look(ctx context.Context) {
	w.mu.Lock()
	client, locks := w.client, maps.Clone(w.locks)
	w.mu.Unlock()
	// While a Secret is being replaced its files may be unreadable, and the last settings stand.
	if server, err := w.config.Server(); err == nil && *server != client.Server {
		defer client.Close()
		client = redisstore.NewClient(*server)
	}
	refs := slices.Collect(maps.Keys(locks))
	err := client.Check(ctx)
	if !errors.Is(err, lock.ErrUnavailable) {
		// What fails here is tried again in a second.
		used, _ := client.InUse(ctx, refs)
		for _, ref := range used {
			locks[ref] = true
		}
	}
	refusal := redisRefusal(err)

	w.mu.Lock()
	changed := client != w.client || reasonOf(refusal) != reasonOf(w.refusal)
	if changed {
		// The text of a network error differs each time, and would have every status written anew.
		w.client, w.refusal = client, refusal
	}
	w.mu.Unlock()
	if changed && refusal != nil && ctx.Err() == nil {
		w.log.Warn("no lock can be kept in Redis", "reason", refusal.Reason, "cause", refusal.Message)
	}
	for ref, inUse := range locks {
		if changed || inUse {
			w.queue.soon(ref)
		}
	}
}

func redisRefusal(err error) *zkadmin.Refusal {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, redisstore.ErrUnsuitable):
		return zkadmin.Refuse(v1alpha1.ReasonRedisUnsuitable, "%v", err)
	default:
		return zkadmin.Refuse(v1alpha1.ReasonRedisUnavailable, "%v", err)
	}
}

func reasonOf(refusal *zkadmin.Refusal) string {
	if refusal == nil {
		return ""
	}
	return refusal.Reason
}

func inRedis(resource *v1alpha1.DistributedLock) bool {
	return resource != nil && resource.Spec.Backend == v1alpha1.BackendRedis
}

func (w *redisWatcher) current(ctx context.Context) (*redisstore.Client, *zkadmin.Refusal) {
	select {
	case <-w.checked:
	case <-ctx.Done():
		return nil, redisRefusal(ctx.Err())
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.client, w.refusal
}

// server is what goes in a lock's definition. It is nil only if none is configured, since
// a definition without one is that of a lock in ZooKeeper.
func (w *redisWatcher) server(ctx context.Context) (*lock.Redis, error) {
	if client, _ := w.current(ctx); client != nil {
		return &client.Server, nil
	}
	return nil, ctx.Err()
}

// admit returns a *zkadmin.Refusal if a lock may not be kept on the server. One that is
// published stays so through an outage, so that its waiters keep their places.
func (w *redisWatcher) admit(ctx context.Context, published bool) error {
	if _, refusal := w.current(ctx); refusal != nil && (!published || refusal.Reason != v1alpha1.ReasonRedisUnavailable) {
		return refusal
	}
	return nil
}

// saw records how a reconcile found a lock, whose resource may be nil.
func (w *redisWatcher) saw(ref lock.Ref, resource *v1alpha1.DistributedLock, found standing) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if inRedis(resource) || found.published != nil && found.published.Redis != nil {
		w.locks[ref] = len(found.Places) > 0 || found.Approximate
	} else {
		delete(w.locks, ref)
	}
}

// Survey implements zkadmin.Redis. Without a server it finds no one, so that a lock can be deleted after its Redis has gone for good.
func (w *redisWatcher) Survey(def *lock.Definition, key string) (sample lock.Sample, err error) {
	err = w.call(func(ctx context.Context, client *redisstore.Client) error {
		if err = client.Bar(ctx, def); err == nil {
			sample, err = client.Survey(ctx, def, key)
		}
		return err
	})
	return sample, err
}

// Evict implements zkadmin.Redis.
func (w *redisWatcher) Evict(def *lock.Definition, entries []lock.Place) error {
	return w.call(func(ctx context.Context, client *redisstore.Client) error { return client.Evict(ctx, def, entries) })
}

func (w *redisWatcher) call(call func(context.Context, *redisstore.Client) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), 10*time.Second)
	defer cancel()
	client, refusal := w.current(ctx)
	switch reasonOf(refusal) {
	case v1alpha1.ReasonRedisNotConfigured:
		return nil
	case v1alpha1.ReasonRedisUnavailable:
		return refusal
	}
	if err := call(ctx, client); err != nil {
		return redisRefusal(err)
	}
	return nil
}
