package main

import (
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
)

// plain and keyed are locks for the costs that need just any.
const plain, keyed = "plain", "keyed"

func (r *rig) declarePlainAndKeyed() error {
	return errors.Join(r.declare(v1alpha1.DistributedLockSpec{}, plain), r.declare(v1alpha1.DistributedLockSpec{Keyed: true}, keyed))
}

// takeOnce takes a lock on a new connection, releases it, and returns when it was granted.
func takeOnce(sidecar *testbed.Sidecar, lock string) (time.Time, error) {
	c, err := dial(sidecar)
	if err != nil {
		return time.Time{}, err
	}
	defer c.Close()
	if _, err := c.take(acquirePath(lock), "wait=10s"); err != nil {
		return time.Time{}, err
	}
	return time.Now(), c.release()
}

func sidecarMemory(r *rig) ([]figure, error) {
	const callers, leasesEach = 20, 250
	if err := r.declarePlainAndKeyed(); err != nil {
		return nil, err
	}
	sidecar, err := r.startSidecar("memory", 0, testbed.SidecarOptions{})
	if err != nil {
		return nil, err
	}
	defer sidecar.Close()
	if _, err := takeOnce(sidecar, plain); err != nil {
		return nil, err
	}
	time.Sleep(2 * time.Second)
	idle, err := memoryWithin("sidecar memory, idle after one grant", sidecar.Pid(), 16)
	if err != nil {
		return nil, err
	}

	var leases [callers][leasesEach]string
	forEachLease := func(step func(c *connection, caller, n int) error) error {
		var calls errgroup.Group
		for caller := range callers {
			calls.Go(func() error {
				c, err := dial(sidecar)
				if err != nil {
					return err
				}
				for n := 0; n < leasesEach && err == nil; n++ {
					err = step(c, caller, n)
				}
				return errors.Join(err, c.Close())
			})
		}
		return calls.Wait()
	}
	if err := forEachLease(func(c *connection, caller, n int) error {
		_, err := c.take(acquirePath(keyed), fmt.Sprintf("key=%d-%d", caller, n))
		leases[caller][n] = c.lease
		return err
	}); err != nil {
		return nil, err
	}
	// A lease that lasts gets a watch, which takes memory too.
	time.Sleep(2 * time.Second)
	full, err := memoryWithin("sidecar memory with 5,000 leases", sidecar.Pid(), 48)
	return []figure{idle, full}, errors.Join(err, forEachLease(func(c *connection, caller, n int) error {
		c.lease = leases[caller][n]
		return c.release()
	}))
}

func sidecarStart(r *rig) ([]figure, error) {
	if err := r.declarePlainAndKeyed(); err != nil {
		return nil, err
	}
	sidecar, err := r.startSidecar("start", 0, testbed.SidecarOptions{})
	if err != nil {
		return nil, err
	}
	defer sidecar.Close()
	sidecar.Ready = nil
	var took []time.Duration
	for range 11 {
		sidecar.Stop()
		began := time.Now()
		if err := sidecar.Start(); err != nil {
			return nil, err
		}
		var granted time.Time
		if err := soon(func() (err error) { granted, err = takeOnce(sidecar, plain); return err }); err != nil {
			return nil, err
		}
		took = append(took, granted.Sub(began))
	}
	return []figure{timeWithin("sidecar start to first grant", median(took), 100*time.Millisecond)}, nil
}

// handOverInALongQueue keeps 1,000 callers queued, each with a place of its own in ZooKeeper.
// Each that is served joins the back again, and that work is in the figure.
func handOverInALongQueue(r *rig) ([]figure, error) {
	queue := shape{name: "waiters", pods: 10, callers: 100, strict: true}
	contenders := []peer{zklease, curator}
	var handOver [2][]time.Duration
	for round := range r.rounds {
		for i, p := range contenders {
			if round == 0 {
				if err := r.warmUp(p, nil); err != nil {
					return nil, err
				}
			}
			c, err := r.time(p, queue, timing{2 * time.Second, r.window})
			if err != nil {
				return nil, err
			}
			handOver[i] = append(handOver[i], time.Duration(float64(time.Second)/max(c.rate, 1)))
		}
	}
	return []figure{timeWithin("a hand-over with 1,000 waiters queued, against Curator's", median(handOver[0]), median(handOver[1]))}, nil
}
