package main

import (
	"errors"
	"strconv"

	"github.com/zklease/zklease/api/v1alpha1"
)

func startZklease(r *rig) (driver, error) { return driveZklease(r, v1alpha1.BackendZooKeeper, ""), nil }

func startZkleaseOnRedis(r *rig) (driver, error) {
	return driveZklease(r, v1alpha1.BackendRedis, "redis-"), nil
}

func driveZklease(r *rig, backend v1alpha1.Backend, namePrefix string) driver {
	return drive(func(s shape, pod int) (locker, error) {
		l := &zkleaseLocker{keyed: s.freshKeys}
		for n := range max(s.rotation, 1) {
			l.names = append(l.names, namePrefix+s.lockName(n))
		}
		if err := r.declare(specOf(s, backend), l.names...); err != nil {
			return nil, err
		}
		sidecar, err := r.pod(pod)
		if err == nil {
			l.connection, err = dial(sidecar)
		}
		return l, err
	})
}

func specOf(s shape, backend v1alpha1.Backend) v1alpha1.DistributedLockSpec {
	spec := v1alpha1.DistributedLockSpec{Keyed: s.freshKeys, Backend: backend}
	switch {
	case s.permits > 0:
		spec.Type, spec.Permits = v1alpha1.Semaphore, new(int32(s.permits))
	case s.readPercent > 0:
		spec.Type = v1alpha1.ReadWrite
	}
	if s.strict {
		spec.Fairness = v1alpha1.FairnessStrict
	}
	return spec
}

type zkleaseLocker struct {
	*connection
	names []string
	keyed bool
}

func (l *zkleaseLocker) acquire(n int, read bool) (int64, error) {
	token, err := l.take(l.path(n, read), "")
	if err == nil && token == 0 {
		// The load would take it for a peer without tokens, and check none.
		err = errors.New("the grant came without a token")
	}
	return token, err
}

func (l *zkleaseLocker) path(n int, read bool) string {
	switch {
	case l.keyed:
		return acquirePath(l.names[0]) + "?key=" + strconv.Itoa(n)
	case read:
		return acquirePath(l.names[n]) + "?mode=read"
	default:
		return acquirePath(l.names[n])
	}
}
