package backend

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/controllers/schedule"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/redisstore"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// byBackend is the cache's index of locks by their store.
const byBackend = "spec.backend"

// Redis is a Backend that has no watches. Once a second it checks the server, and asks for a sample of each lock that is or was in use.
type Redis struct {
	config redisstore.Config
	cache  client.Reader
	queue  *schedule.Queue
	log    *slog.Logger
	// checked closes when there is a first verdict.
	checked chan struct{}

	mu sync.Mutex
	// client is nil if no Redis is configured.
	client *redisstore.Client
	// refusal is why no lock can be kept on the server, or nil.
	refusal *report.Refusal
	// inUse are the locks whose last sample had anyone in it.
	inUse sets.Set[lock.Ref]
}

// NewRedis has the manager poll the server, if there is one.
func NewRedis(ctx context.Context, mgr manager.Manager, config redisstore.Config, queue *schedule.Queue, log *slog.Logger) (*Redis, error) {
	r := &Redis{config: config, cache: mgr.GetCache(), queue: queue, log: log, checked: make(chan struct{}), inUse: sets.New[lock.Ref]()}
	server, err := config.Server()
	if server == nil {
		r.refusal = report.Refuse(v1alpha1.ReasonRedisNotConfigured,
			"this installation has no Redis: have the chart's redis.address (the operator's --redis) set, or create the lock again without backend")
		close(r.checked)
		return r, err
	}
	r.client = redisstore.NewClient(*server)
	return r, errors.Join(mgr.Add(manager.RunnableFunc(r.poll)),
		mgr.GetFieldIndexer().IndexField(ctx, &v1alpha1.DistributedLock{}, byBackend, func(object client.Object) []string {
			return []string{string(object.(*v1alpha1.DistributedLock).Spec.Backend)}
		}))
}

func (r *Redis) poll(ctx context.Context) error {
	r.look(ctx)
	close(r.checked)
	for timing.Pause(ctx, schedule.StatusGap) {
		r.look(ctx)
	}
	r.client.Close()
	return nil
}

func (r *Redis) look(ctx context.Context) {
	declared := schedule.Declared(ctx, r.cache, client.MatchingFields{byBackend: string(v1alpha1.BackendRedis)})
	r.mu.Lock()
	server, due := r.client, r.inUse.Clone()
	r.mu.Unlock()
	// While a Secret is being replaced its files may be unreadable, and the last settings stand.
	if settings, err := r.config.Server(); err == nil && *settings != server.Server {
		defer server.Close()
		server = redisstore.NewClient(*settings)
	}
	err := server.Check(ctx)
	if !errors.Is(err, lock.ErrUnavailable) {
		// What fails here is tried again in a second.
		used, _ := server.InUse(ctx, declared)
		due.Insert(used...)
	}
	refusal := refusalOf(err)

	r.mu.Lock()
	changed := server != r.client || refusal.Why() != r.refusal.Why()
	if changed {
		// The text of a network error differs each time, and would have every status written anew.
		r.client, r.refusal = server, refusal
		due.Insert(declared...)
	}
	r.mu.Unlock()
	if changed && refusal != nil && ctx.Err() == nil {
		r.log.Warn("no lock can be kept in Redis", "reason", refusal.Reason, "cause", refusal.Message)
	}
	for ref := range due {
		r.queue.Soon(ref)
	}
}

func refusalOf(err error) *report.Refusal {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, redisstore.ErrUnsuitable):
		return report.Refuse(v1alpha1.ReasonRedisUnsuitable, "%v", err)
	default:
		return report.Refuse(v1alpha1.ReasonRedisUnavailable, "%v", err)
	}
}

func (r *Redis) current(ctx context.Context) (*redisstore.Client, *report.Refusal) {
	select {
	case <-r.checked:
	case <-ctx.Done():
		return nil, refusalOf(ctx.Err())
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.client, r.refusal
}

// Admit leaves a lock published through an outage, so that its waiters keep their places.
func (r *Redis) Admit(ctx context.Context, _ *v1alpha1.DistributedLock, want *zkformat.Published, isPublished bool) error {
	server, refusal := r.current(ctx)
	if refusal != nil && (server == nil || !isPublished || refusal.Reason != v1alpha1.ReasonRedisUnavailable) {
		return refusal
	}
	want.Redis = &server.Server
	return nil
}

func (r *Redis) Survey(ctx context.Context, l Lock) (lock.Sample, error) {
	sample, err := r.survey(ctx, l, "")
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inUse.Delete(l.Ref); len(sample.Places) > 0 || sample.Approximate {
		r.inUse.Insert(l.Ref)
	}
	return sample, err
}

func (r *Redis) SurveyKey(ctx context.Context, l Lock, key string) ([]lock.Place, error) {
	sample, err := r.survey(ctx, l, key)
	return sample.Places, err
}

func (r *Redis) survey(ctx context.Context, l Lock, key string) (sample lock.Sample, err error) {
	err = r.call(ctx, func(ctx context.Context, server *redisstore.Client) error {
		if err = server.Bar(ctx, &l.Definition); err == nil {
			sample, err = server.Survey(ctx, &l.Definition, key)
		}
		return err
	})
	return sample, err
}

func (r *Redis) Evict(ctx context.Context, l Lock, places []lock.Place) error {
	return r.call(ctx, func(ctx context.Context, server *redisstore.Client) error {
		return server.Evict(ctx, &l.Definition, places)
	})
}

func (r *Redis) Drained(ctx context.Context, l Lock) (bool, error) {
	sample, err := r.Survey(ctx, l)
	return len(sample.Places) == 0 && !sample.Approximate, err
}

func (r *Redis) Address() string { return r.config.Addresses }

func (*Redis) Path(def *zkformat.Published) string { return redisstore.Prefix(def.Ref) }

// call does nothing without a server, so that a lock can be deleted after its Redis has gone for good.
func (r *Redis) call(ctx context.Context, call func(context.Context, *redisstore.Client) error) error {
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	server, refusal := r.current(ctx)
	switch refusal.Why() {
	case v1alpha1.ReasonRedisNotConfigured:
		return nil
	case v1alpha1.ReasonRedisUnavailable:
		return refusal
	}
	if err := call(ctx, server); err != nil {
		return refusalOf(err)
	}
	return nil
}
