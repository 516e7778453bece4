package lease

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
)

// claims checks every lock of a request against its definition, before any is queued for.
func (t *Table) claims(ctx context.Context, request *Request, asked time.Time) ([]lock.Claim, error) {
	claims := make([]lock.Claim, len(request.Locks))
	for i, want := range request.Locks {
		def, err := Lookup(ctx, t.store, want.Ref)
		if err != nil {
			return nil, err
		}
		if claims[i], err = newClaim(def, want); err != nil {
			return nil, err
		}
		if err := claims[i].Check(); err != nil {
			return nil, err
		}
		claims[i].Caller = lock.Caller{Owner: request.Owner, Container: request.Container, Since: asked}
		if request.Wait != Forever {
			claims[i].Deadline = asked.Add(request.Wait)
		}
	}
	return claims, nil
}

// Lookup is Store.Definition, with advice if the lock is unknown.
func Lookup(ctx context.Context, store lock.Store, ref lock.Ref) (*lock.Definition, error) {
	def, err := store.Definition(ctx, ref)
	if errors.Is(err, lock.ErrUnknownLock) {
		return nil, lock.Errorf(lock.ErrUnknownLock, "namespace %[1]s has no lock %[2]s that this pod may use. Declare it with: "+
			"echo '{apiVersion: zklease.dev/v1alpha1, kind: DistributedLock, metadata: {name: %[2]s}}' | kubectl -n %[1]s apply -f -"+
			" (if it is declared, see whether it is Ready and shared with this pod's namespace: kubectl -n %[1]s describe dlock %[2]s)", ref.Namespace, ref.Name)
	}
	return def, err
}

// newClaim refuses options that the lock has no use for, and fills in the defaults.
func newClaim(def *lock.Definition, want Want) (lock.Claim, error) {
	claim := lock.Claim{Lock: def, Key: want.Key}
	switch {
	case def.Keyed && want.Key == "":
		return claim, lock.Errorf(lock.ErrInvalid, "lock %s is keyed: add the option key, such as key=order-42", def.Ref)
	case !def.Keyed && want.Key != "":
		return claim, lock.Errorf(lock.ErrInvalid, "option key: lock %s is not keyed. Leave key out, or declare a lock with spec.keyed: true", def.Ref)
	case def.Type != lock.ReadWrite && want.Mode != "":
		return claim, lock.Errorf(lock.ErrInvalid, "option mode: lock %s is a %s, and only a ReadWrite lock has modes", def.Ref, def.Type)
	case def.Type != lock.Semaphore && want.Permits != 0:
		return claim, lock.Errorf(lock.ErrInvalid, "option permits: lock %s is a %s, and only a Semaphore has permits", def.Ref, def.Type)
	case def.Type == lock.ReadWrite:
		claim.Mode = cmp.Or(want.Mode, lock.Write)
	case def.Type == lock.Semaphore:
		claim.Permits = cmp.Or(want.Permits, 1)
	}
	return claim, nil
}

// reenter gives a further lease on locks that the caller holds, without asking the store.
func (t *Table) reenter(request *Request, asked time.Time) (*Lease, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	outer, err := t.held(request.Reenter)
	if err != nil {
		return nil, err
	}
	claims, holdings := make([]lock.Claim, len(request.Locks)), make([]*holding, len(request.Locks))
	for i, want := range request.Locks {
		at := slices.IndexFunc(outer.Locks, func(held Locked) bool { return held.Ref == want.Ref && held.Key == want.Key })
		if at < 0 {
			return nil, lock.Errorf(lock.ErrInvalid, "option reenter: lease %s does not hold %s", outer.ID, describe(want.Ref, want.Key))
		}
		holdings[i] = outer.holdings[at]
		def := holdings[i].lock
		if claims[i], err = newClaim(def, want); err != nil {
			return nil, err
		}
		switch {
		case def.Type == lock.Semaphore:
			return nil, lock.Errorf(lock.ErrInvalid, "option reenter: lock %s is a Semaphore. For more permits, acquire again without it", def.Ref)
		case def.Type == lock.Mutex:
			return nil, lock.Errorf(lock.ErrWouldDeadlock, "lock %s is a Mutex, so its holder would wait for itself: declare a ReentrantMutex to re-enter", def.Ref)
		case claims[i].Mode == lock.Write && outer.Locks[at].Mode == lock.Read:
			return nil, lock.Errorf(lock.ErrWouldDeadlock,
				"lease %s reads lock %s, and a reader cannot become a writer: re-enter with mode=read, or release it and then ask to write", outer.ID, def.Ref)
		}
	}
	charge, err := t.charge(request, claims)
	if err != nil {
		return nil, err
	}
	defer charge.Release()
	return t.deliver(t.add(request, claims, holdings, asked)), nil
}
