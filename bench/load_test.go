package main

import (
	"errors"
	"sync"
	"testing"
	"time"
)

// fakeLocker excludes others only if it has a mutex.
type fakeLocker struct {
	mutex *sync.Mutex
	token int64
}

func (f fakeLocker) acquire(int, bool) (int64, error) {
	if f.mutex != nil {
		f.mutex.Lock()
	}
	return f.token, nil
}

func (f fakeLocker) release() error {
	if f.mutex != nil {
		f.mutex.Unlock()
	}
	return nil
}

func (fakeLocker) Close() error { return nil }

func TestTheLoadCatchesBrokenLocks(t *testing.T) {
	for name, c := range map[string]struct {
		shape  shape
		locker fakeLocker
		want   error
	}{
		"a sound mutex":        {shape{callers: 4}, fakeLocker{mutex: new(sync.Mutex)}, nil},
		"permits enough":       {shape{callers: 4, permits: 4}, fakeLocker{}, nil},
		"readers alone":        {shape{callers: 4, readPercent: 100}, fakeLocker{}, nil},
		"no mutex":             {shape{callers: 2}, fakeLocker{}, errExclusion},
		"a permit too many":    {shape{callers: 4, permits: 3}, fakeLocker{}, errExclusion},
		"a writer and readers": {shape{callers: 4, readPercent: 50}, fakeLocker{}, errExclusion},
		"a token that stays":   {shape{callers: 1}, fakeLocker{token: 7}, errExclusion},
	} {
		t.Run(name, func(t *testing.T) {
			c.shape.pods = 1
			window := 50 * time.Millisecond
			if c.want != nil {
				window = time.Minute
			}
			_, err := drive(func(shape, int) (locker, error) { return c.locker, nil })(c.shape.lingering(), timing{window: window})
			if !errors.Is(err, c.want) {
				t.Fatalf("got %v, want %v", err, c.want)
			}
		})
	}
}

// slowLocker takes its time over both calls.
type slowLocker struct{ fakeLocker }

func (slowLocker) acquire(int, bool) (int64, error) { return 0, sleep(time.Millisecond) }
func (slowLocker) release() error                   { return sleep(2 * time.Millisecond) }

func TestWhatACallerFeelsIncludesTheRelease(t *testing.T) {
	const window = 200 * time.Millisecond
	counted, err := drive(func(shape, int) (locker, error) { return slowLocker{}, nil })(shape{pods: 1, callers: 1}, timing{window: window})
	if felt := summarize(counted, window).felt; err != nil || felt < 3*time.Millisecond {
		t.Fatalf("felt %v (%v), and the calls take 3 ms", felt, err)
	}
}
