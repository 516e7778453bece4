package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/sidecar/client"
	"github.com/zklease/zklease/test/testbed"
)

// sized times a step on a usual input and on ten times that. The format takes the size.
func sized(format string, usual, times int, prepare func(size int) (step func() error, err error)) ([]figure, error) {
	var figures []figure
	for _, size := range []int{usual, 10 * usual} {
		step, err := prepare(size)
		if err != nil {
			return nil, err
		}
		took, err := medianTime(times, step)
		if err != nil {
			return nil, err
		}
		figures = append(figures, figure{fmt.Sprintf(format, size), milliseconds(took)})
	}
	return figures, nil
}

// multiLock asks for new keys each time, so that no turn helps.
func multiLock(r *rig) ([]figure, error) {
	sidecar, err := r.pod(0)
	if err = errors.Join(err, r.declarePlainAndKeyed()); err != nil {
		return nil, err
	}
	c, err := dial(sidecar)
	if err != nil {
		return nil, err
	}
	defer c.Close()
	lease := func(size int) (time.Duration, error) {
		return medianTime(101, func() error {
			locks := make([]string, size)
			for i := range locks {
				locks[i] = fmt.Sprintf(`{"name":%q,"key":"%d"}`, keyed, lastKey.Add(1))
			}
			if _, err := c.take("/v1/acquire", `{"locks":[`+strings.Join(locks, ",")+`]}`); err != nil {
				return err
			}
			return c.release()
		})
	}
	warmErr := r.warmUp(zklease, nil)
	one, oneErr := lease(1)
	few, fewErr := lease(5)
	many, manyErr := lease(20)
	return []figure{
		{"acquire and release 1 new key", milliseconds(one)},
		{"5 new keys as one lease", milliseconds(few)},
		timeWithin("20 new keys as one lease", many, 2*one),
	}, errors.Join(warmErr, oneErr, fewErr, manyErr)
}

// together runs that many calls at once, each with a new key.
func together(count int, call func(key string) error) error {
	var calls errgroup.Group
	for range count {
		calls.Go(func() error { return call(strconv.FormatInt(lastKey.Add(1), 10)) })
	}
	return calls.Wait()
}

func goClient(r *rig) ([]figure, error) {
	sidecar, err := r.pod(0)
	if err = errors.Join(err, r.declarePlainAndKeyed()); err != nil {
		return nil, err
	}
	locks, err := client.New(sidecar.URL)
	if err != nil {
		return nil, err
	}
	take := func(lock client.Lock) error {
		lease, err := locks.Acquire(context.Background(), lock)
		if err != nil {
			return err
		}
		return lease.Release()
	}
	hot, hotErr := medianTime(2001, func() error { return take(client.Lock{Name: plain}) })
	figures, err := sized("Go client: acquire and release new keys, %d at once", 1, 101, func(size int) (func() error, error) {
		return func() error {
			return together(size, func(key string) error { return take(client.Lock{Name: keyed, Key: key}) })
		}, nil
	})
	return append(figures, figure{"Go client: acquire and release one lock, back to back", milliseconds(hot)}), errors.Join(hotErr, err)
}

func runCommand(r *rig) ([]figure, error) {
	program, buildErr := testbed.Build("zklease")
	sidecar, podErr := r.pod(0)
	if err := errors.Join(buildErr, podErr, r.declarePlainAndKeyed()); err != nil {
		return nil, err
	}
	return sized("`zklease run` of `true` on new keys, %d at once", 1, 11, func(size int) (func() error, error) {
		return func() error {
			return together(size, func(key string) error {
				return execute(exec.Command(program, "run", keyed, "--url", sidecar.URL, "--key", key, "--", "true"))
			})
		}, nil
	})
}

func pluginStatus(r *rig) ([]figure, error) {
	program, err := testbed.Build("kubectl-zklease")
	if err != nil {
		return nil, err
	}
	return sized("`kubectl zklease status` of %d locks", 20, 11, func(size int) (func() error, error) {
		namespace := fmt.Sprint("listed-", size)
		err := together(size, func(key string) error {
			_, err := r.Declare(context.Background(), namespace, "lock-"+key, v1alpha1.DistributedLockSpec{})
			return err
		})
		return func() error {
			return execute(exec.Command(program, "status", "--kubeconfig", r.Kubeconfig, "--cache-dir", r.scratch, "--namespace", namespace))
		}, err
	})
}
