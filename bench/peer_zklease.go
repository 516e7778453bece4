package main

import (
	"errors"
	"strconv"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/sidecar/client"
	"github.com/zklease/zklease/test/testbed"
)

func startZklease(r *rig) (driver, error) { return driveZklease(r, v1alpha1.BackendZooKeeper, ""), nil }

func startZkleaseOnRedis(r *rig) (driver, error) {
	return driveZklease(r, v1alpha1.BackendRedis, "redis-"), nil
}

func driveZklease(r *rig, backend v1alpha1.Backend, namePrefix string) driver {
	return driveSidecars(r, backend, namePrefix, func(locks shapeLocks, sidecar *testbed.Sidecar) (locker, error) {
		c, err := dial(sidecar)
		return &zkleaseLocker{c, locks}, err
	})
}

// driveSidecars declares a shape's locks, and gives each caller its pod's sidecar.
func driveSidecars(r *rig, backend v1alpha1.Backend, namePrefix string, open func(shapeLocks, *testbed.Sidecar) (locker, error)) driver {
	return drive(func(s shape, pod int) (locker, error) {
		locks := shapeLocks{keyed: s.freshKeys}
		for n := range max(s.rotation, 1) {
			locks.names = append(locks.names, namePrefix+s.lockName(n))
		}
		if err := r.declare(specOf(s, backend), locks.names...); err != nil {
			return nil, err
		}
		sidecar, err := r.pod(pod)
		if err != nil {
			return nil, err
		}
		return open(locks, sidecar)
	})
}

type shapeLocks struct {
	names []string
	keyed bool
}

func (l shapeLocks) nth(n int, read bool) client.Lock {
	switch {
	case l.keyed:
		return client.Lock{Name: l.names[0], Key: strconv.Itoa(n)}
	case read:
		return client.Lock{Name: l.names[n], Mode: client.Read}
	default:
		return client.Lock{Name: l.names[n]}
	}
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
	shapeLocks
}

func (l *zkleaseLocker) acquire(n int, read bool) (int64, error) {
	lock := l.nth(n, read)
	path := acquirePath(lock.Name)
	if lock.Key != "" {
		path += "?key=" + lock.Key
	} else if read {
		path += "?mode=read"
	}
	token, err := l.take(path, "")
	if err == nil && token == 0 {
		// The load would take it for a peer without tokens, and check none.
		err = errors.New("the grant came without a token")
	}
	return token, err
}
