package locks

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/controllers/schedule"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

func (p *pass) readDefinition(context.Context) (err error) {
	p.Nodes = p.term.Lock(p.ref)
	p.Published, err = p.Nodes.Published()
	return err
}

func (p *pass) isDeleted() bool { return p.resource == nil || p.resource.DeletionTimestamp != nil }

// isPublished is false while the definition is that of an earlier lock of the name.
func (p *pass) isPublished() bool {
	return p.Published != nil && p.resource != nil && p.UID == string(p.resource.UID)
}

func (p *pass) admit(ctx context.Context) error {
	if p.isDeleted() {
		return nil
	}
	p.want = definitionOf(p.resource, p.term.TokenOffset)
	return p.noteRefusal(p.Backends[lock.Backend(p.resource.Spec.Backend)].Admit(ctx, p.resource, p.want, p.isPublished()))
}

// noteRefusal lets the steps go on, since a lock that is refused must be retired.
func (p *pass) noteRefusal(err error) error {
	if errors.As(err, &p.refusal) {
		p.want, err = nil, nil
	}
	return err
}

// errCacheBehind ends a reconcile that the cache's next event will repeat.
var errCacheBehind = errors.New("the cache is behind the API server")

// confirmCache asks the API server before a definition is changed, closed or
// opened again. A new leader's cache can be older than what the last one published.
func (p *pass) confirmCache(ctx context.Context) error {
	if p.Published == nil || p.want == nil && p.Closed {
		return nil
	}
	bare := *p.Published
	if bare.ACL = nil; p.want != nil && bytes.Equal(bare.Encode(), p.want.Encode()) {
		return nil
	}
	live, err := getLock(ctx, p.Live, p.ref)
	if err != nil {
		return err
	}
	if cached := p.resource; (live == nil) != (cached == nil) || live != nil && (live.UID != cached.UID || live.Generation != cached.Generation) {
		return errCacheBehind
	}
	return nil
}

// retireDeleted holds back a new lock of the same name until the deleted one has gone.
func (p *pass) retireDeleted(ctx context.Context) error {
	if !p.isDeleted() && (p.Published == nil || p.isPublished()) {
		return nil
	}
	if err := p.retire(ctx, ""); err != nil || p.Published == nil {
		return err
	}
	p.want, p.refusal = nil, report.Refuse(v1alpha1.ReasonDeleting, "the lock grants nothing more, and goes when its holders have released")
	if p.resource != nil && !p.isPublished() {
		p.refusal = report.Refuse(v1alpha1.ReasonPredecessorHeld, "a deleted lock of this name still has holders: this one is Ready when they have released")
	}
	return nil
}

func (p *pass) publish(context.Context) error {
	if p.want == nil {
		return nil
	}
	p.Nodes = p.term.Lock(p.ref)
	if err := p.Nodes.Publish(p.want); err != nil {
		return p.noteRefusal(err)
	}
	if p.Published != nil && p.Permits != p.want.Permits {
		p.Log.Info("resized a semaphore", "lock", p.ref, "from", p.Permits, "to", p.want.Permits)
		p.Events.Eventf(p.resource, nil, corev1.EventTypeNormal, "Resized", "Publish", "Permits went from %d to %d", p.Permits, p.want.Permits)
	}
	p.Published = p.want
	return nil
}

// retireRefused sees to it that a lock that is not Ready is not granted either.
func (p *pass) retireRefused(ctx context.Context) error {
	if p.refusal == nil || p.isDeleted() || p.refusal.Reason == v1alpha1.ReasonPredecessorHeld {
		return nil
	}
	return p.retire(ctx, p.refusal.Reason)
}

// retire stops new grants, and removes the definition once its holders and waiters have gone.
func (p *pass) retire(ctx context.Context, notReady string) (err error) {
	if p.Published, err = p.Nodes.Close(notReady); err != nil {
		return err
	}
	if p.Published != nil {
		if drained, err := p.Backends[p.Backend()].Drained(ctx, p.Lock); err != nil || !drained {
			return err
		}
	}
	p.Published = nil
	return p.Nodes.Remove()
}

// sampleQueues also clears them of what ended pods have left.
func (p *pass) sampleQueues(ctx context.Context) error {
	if p.Published == nil {
		p.sample = &lock.Sample{}
		return nil
	}
	store, began := p.Backends[p.Backend()], time.Now()
	sample, err := store.Survey(ctx, p.Lock)
	if err != nil {
		return err
	}
	p.Queue.NoteCost(p.ref, time.Since(began))
	if dead := p.Pods.OfEndedPods(sample.Places); len(dead) > 0 {
		if err := store.Evict(ctx, p.Lock, dead); err != nil {
			return err
		}
		p.Pods.NoteEvicted(&p.Definition, dead)
		if sample, err = store.Survey(ctx, p.Lock); err != nil {
			return err
		}
	}
	p.sample = &sample
	return nil
}

func (p *pass) observePods(ctx context.Context) error {
	def := &lock.Definition{Ref: p.ref}
	if p.Published != nil {
		def = &p.Definition
	}
	return p.Pods.Observe(ctx, p.term, def, p.sample)
}

// keepFinalizer only keeps the resource in sight. Safety rests on the definition, so publishing need not wait for it.
func (p *pass) keepFinalizer(ctx context.Context) error {
	if p.resource == nil {
		return nil
	}
	resource, change := p.resource, controllerutil.RemoveFinalizer
	switch {
	case !p.isPublished() && p.isDeleted():
		// It is about to go, and needs no status.
		p.resource = nil
	case p.isDeleted():
		// The API server takes no new finalizer on what is being deleted.
		return nil
	case p.isPublished():
		change = controllerutil.AddFinalizer
	}
	patch := client.MergeFromWithOptions(resource.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if !change(resource, v1alpha1.Finalizer) {
		return nil
	}
	return p.Client.Patch(ctx, resource, patch)
}

// definitionOf is what sidecars are told of a resource, less what its backend adds.
func definitionOf(resource *v1alpha1.DistributedLock, tokenOffset int64) *zkformat.Published {
	spec := resource.Spec
	want := &zkformat.Published{
		Definition: lock.Definition{
			Ref:    schedule.RefOf(resource),
			UID:    string(resource.UID),
			Type:   lock.Type(spec.Type),
			Keyed:  spec.Keyed,
			Strict: spec.Fairness == v1alpha1.FairnessStrict,
		},
		Path:        spec.Path,
		Open:        spec.Access == v1alpha1.AccessOpen,
		SharedWith:  slices.DeleteFunc(slices.Sorted(slices.Values(spec.SharedWith)), func(name string) bool { return name == resource.Namespace }),
		TokenOffset: tokenOffset,
	}
	if spec.Permits != nil {
		want.Permits = int(*spec.Permits)
	}
	if want.Path == "" {
		want.Path = zkformat.DefaultPath(want.Ref)
	}
	return want
}
