package lease

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/zklease/zklease/internal/lock"
)

// lookUp checks every lock of a request against its definition, before any is queued for, and follows it from then on.
func (t *Table) lookUp(ctx context.Context, r *request) error {
	pathBytes := 0
	for i, want := range r.wants {
		def, err := Lookup(ctx, t.catalog, want.Ref)
		if err != nil {
			return err
		}
		if want, err = withDefaults(def, want); err != nil {
			return err
		}
		if err := cmp.Or(def.WhyClosed(), checkSize(def, want.Permits)); err != nil {
			return err
		}
		pathBytes += t.queue.PathBytes(def, want.Key, want.Permits)
		t.mu.Lock()
		r.Locks[i].Want = want
		t.follow(r, def)
		t.mu.Unlock()
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.charge(r, pathBytes)
}

// Lookup is Catalog.Definition, with advice if the lock is unknown.
func Lookup(ctx context.Context, catalog lock.Catalog, ref lock.Ref) (*lock.Definition, error) {
	def, err := catalog.Definition(ctx, ref)
	if errors.Is(err, lock.ErrUnknownLock) {
		return nil, lock.Errorf(lock.ErrUnknownLock, "namespace %[1]s has no lock %[2]s that this pod may use. Declare it with: "+
			"echo '{apiVersion: zklease.dev/v1alpha1, kind: DistributedLock, metadata: {name: %[2]s}}' | kubectl -n %[1]s apply -f -"+
			" (if it is declared, see whether it is Ready and shared with this pod's namespace: kubectl -n %[1]s describe dlock %[2]s)", ref.Namespace, ref.Name)
	}
	return def, err
}

// withDefaults refuses options that the lock has no use for, and fills in the defaults.
func withDefaults(def *lock.Definition, want Want) (Want, error) {
	switch {
	case def.Keyed && want.Key == "":
		return want, lock.Errorf(lock.ErrInvalid, "lock %s is keyed: add the option key, such as key=order-42", def.Ref)
	case !def.Keyed && want.Key != "":
		return want, lock.Errorf(lock.ErrInvalid, "option key: lock %s is not keyed. Leave key out, or declare a lock with spec.keyed: true", def.Ref)
	case def.Type != lock.ReadWrite && want.Mode != "":
		return want, lock.Errorf(lock.ErrInvalid, "option mode: lock %s is a %s, and only a ReadWrite lock has modes", def.Ref, def.Type)
	case def.Type != lock.Semaphore && want.Permits != 0:
		return want, lock.Errorf(lock.ErrInvalid, "option permits: lock %s is a %s, and only a Semaphore has permits", def.Ref, def.Type)
	case def.Type == lock.ReadWrite:
		want.Mode = cmp.Or(want.Mode, lock.Write)
	case def.Type == lock.Semaphore:
		want.Permits = cmp.Or(want.Permits, 1)
	}
	return want, nil
}

func checkSize(def *lock.Definition, permits int) error {
	if def.Permits > 0 && permits > def.Permits {
		return lock.Errorf(lock.ErrWouldDeadlock, "semaphore %s has %d permits, so a request for %d could never be granted: ask for fewer, or raise spec.permits",
			def.Ref, def.Permits, permits)
	}
	return nil
}

// reenter gives a further lease on locks that the caller holds, without asking their queues.
func (t *Table) reenter(r *request) (*Lease, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	outer, err := t.held(r.Reenter)
	if err := cmp.Or(r.objection(), err); err != nil {
		return nil, err
	}
	holdings := make([]*holding, len(r.wants))
	for i, want := range r.wants {
		at := slices.IndexFunc(outer.Locks, func(held Locked) bool { return held.Ref == want.Ref && held.Key == want.Key })
		if at < 0 {
			return nil, lock.Errorf(lock.ErrInvalid, "option reenter: lease %s does not hold %s", outer.ID, describe(want.Ref, want.Key))
		}
		holdings[i] = outer.holdings[at]
		def := holdings[i].lock
		if r.Locks[i].Want, err = withDefaults(def, want); err != nil {
			return nil, err
		}
		switch {
		case def.Type == lock.Semaphore:
			return nil, lock.Errorf(lock.ErrInvalid, "option reenter: lock %s is a Semaphore. For more permits, acquire again without it", def.Ref)
		case def.Type == lock.Mutex:
			return nil, lock.Errorf(lock.ErrWouldDeadlock, "lock %s is a Mutex, so its holder would wait for itself: declare a ReentrantMutex to re-enter", def.Ref)
		case r.Locks[i].Mode == lock.Write && outer.Locks[at].Mode == lock.Read:
			return nil, lock.Errorf(lock.ErrWouldDeadlock,
				"lease %s reads lock %s, and a reader cannot become a writer: re-enter with mode=read, or release it and then ask to write", outer.ID, def.Ref)
		}
	}
	if err := t.charge(r, 0); err != nil {
		return nil, err
	}
	for i, h := range holdings {
		t.attach(r, i, h)
	}
	return t.grant(r), nil
}
