package main

import (
	"errors"

	"github.com/go-redsync/redsync/v4"
	"github.com/go-redsync/redsync/v4/redis/goredis/v9"
	"github.com/redis/go-redis/v9"
)

// startRedsync uses one Redis without persistence, which is redsync at its fastest.
func startRedsync(r *rig) (driver, error) {
	connect := func(int) (*redis.Client, error) {
		return redis.NewClient(&redis.Options{Addr: r.reach(r.redis.Addr)}), nil
	}
	client := sessions(r, connect, (*redis.Client).Close)
	return drive(func(s shape, pod int) (locker, error) {
		c, err := client(pod)
		return &redsyncLocker{locks: redsync.New(goredis.NewPool(c)), shape: s}, err
	}), nil
}

type redsyncLocker struct {
	locks *redsync.Redsync
	shape shape
	held  *redsync.Mutex
}

// acquire begins again when redsync has used up its tries, as the other peers wait for ever.
func (l *redsyncLocker) acquire(n int, _ bool) (int64, error) {
	l.held = l.locks.NewMutex(l.shape.lockName(n))
	for {
		err := l.held.Lock()
		if _, taken := errors.AsType[*redsync.ErrTaken](err); !taken && !errors.Is(err, redsync.ErrFailed) {
			return 0, err
		}
	}
}

func (l *redsyncLocker) release() error {
	_, err := l.held.Unlock()
	return err
}

func (l *redsyncLocker) Close() error { return nil }
