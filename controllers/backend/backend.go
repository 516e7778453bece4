// Package backend is what the operator does differently for each store of queues. Definitions are always in ZooKeeper.
package backend

import (
	"context"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// Backend is one store of queues. Its methods fail with a *report.Refusal if users can be told why.
type Backend interface {
	// Admit adds to a definition what sidecars need to find its queue, or refuses the lock.
	Admit(ctx context.Context, resource *v1alpha1.DistributedLock, want *zkformat.Published, isPublished bool) error
	// Survey samples a lock's queues and tidies them. It sees to it that the lock is reconciled again when they change.
	Survey(ctx context.Context, l Lock) (lock.Sample, error)
	// SurveyKey finds all who hold one key, however large the lock is.
	SurveyKey(ctx context.Context, l Lock, key string) ([]lock.Place, error)
	// Evict removes the places of pods that have ended.
	Evict(ctx context.Context, l Lock, places []lock.Place) error
	// Drained reports whether a closed lock has no one left in it.
	Drained(ctx context.Context, l Lock) (bool, error)
	// Address and Path say where a lock is kept, for its status.
	Address() string
	Path(def *zkformat.Published) string
}

// Lock is a published definition, and its nodes in ZooKeeper.
type Lock struct {
	*zkformat.Published
	Nodes *zkadmin.Lock
}
