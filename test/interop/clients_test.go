package interop

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/test/curator"
	"github.com/zklease/zklease/test/testbed"
)

// contender asks for one lock in one way, with any client. It fails with errBusy when the wait runs out.
type contender func(wait time.Duration) (release func() error, err error)

var errBusy = curator.ErrBusy

func (p place) sidecar(pod *testbed.Sidecar, options ...string) contender {
	return func(wait time.Duration) (func() error, error) {
		reply := pod.Acquire(context.Background(), p.name, append([]string{"wait=" + wait.String()}, options...)...)
		if reply.Code == "busy" {
			return nil, errBusy
		}
		return func() error { return pod.Release(context.Background(), reply.ID).Want(http.StatusNoContent) }, reply.Want(http.StatusOK)
	}
}

func (p place) curator(recipe curator.Recipe) contender {
	return func(wait time.Duration) (func() error, error) {
		held, err := java.Acquire(context.Background(), curator.Lock{Recipe: recipe, Path: p.path, Max: permits}, wait)
		return func() error { return held.Release(context.Background()) }, err
	}
}

// goZooKeeper has a session for each acquire, since closing that is the only way to stop its Lock waiting.
func (p place) goZooKeeper(wait time.Duration) (func() error, error) {
	conn, err := connect()
	if err != nil {
		return nil, err
	}
	lock := zk.NewLock(conn, p.path, zk.WorldACL(zk.PermAll))
	timer := time.AfterFunc(wait, conn.Close)
	if err := lock.Lock(); !timer.Stop() {
		return nil, errBusy
	} else if err != nil {
		return nil, err
	}
	return func() error { defer conn.Close(); return lock.Unlock() }, nil
}

// kazoo is one Python process, which can hold the lock once at a time.
func (p place) kazoo(t *testing.T) contender {
	// Debian's packages are for Debian's interpreter.
	python := exec.CommandContext(t.Context(), "/usr/bin/python3", "testdata/kazoo_lock.py", stack.ZooKeeper.ConnectString(), p.path)
	python.Stderr = os.Stderr
	input, inputErr := python.StdinPipe()
	output, outputErr := python.StdoutPipe()
	testbed.Must(t, errors.Join(inputErr, outputErr, python.Start()))
	t.Cleanup(func() { _ = python.Wait() })
	answers := bufio.NewScanner(output)
	ask := func(command any) error {
		if _, err := fmt.Fprintln(input, command); err != nil || !answers.Scan() {
			return errors.New("kazoo has exited")
		}
		if answers.Text() != "ok" {
			return errBusy
		}
		return nil
	}
	return func(wait time.Duration) (func() error, error) {
		return func() error { return ask("release") }, ask(wait.Seconds())
	}
}

// take returns the release of a lock that must be granted.
func (c contender) take(t *testing.T) func() {
	t.Helper()
	return c.queue(t).granted()
}

func (c contender) isKeptOut(t *testing.T) {
	t.Helper()
	if _, err := c(300 * time.Millisecond); !errors.Is(err, errBusy) {
		t.Fatalf("want the lock to be busy, got the error %v", err)
	}
}

// waiter is an acquire in the background.
type waiter struct {
	t       *testing.T
	done    chan struct{}
	release func() error
	err     error
}

func (c contender) queue(t *testing.T) *waiter {
	w := &waiter{t: t, done: make(chan struct{})}
	go func() {
		defer close(w.done)
		w.release, w.err = c(testbed.Patience)
	}()
	return w
}

func (w *waiter) granted() (release func()) {
	w.t.Helper()
	<-w.done
	testbed.Must(w.t, w.err)
	return func() { w.t.Helper(); testbed.Must(w.t, w.release()) }
}

func (w *waiter) stillWaits() {
	w.t.Helper()
	select {
	case <-w.done:
		w.t.Fatalf("a waiter was answered out of turn, with the error %v", w.err)
	default:
	}
}

// user is a contender and the share of the lock that it takes.
type user struct {
	contender
	weight int32
}

const rounds = 40

// contend has all users take the lock again and again, and fails if those inside ever weigh more than the limit.
func contend(t *testing.T, limit int32, users ...user) {
	var inside atomic.Int32
	use := func(u user, round int) error {
		// A wait that runs out must leave the queue in order too.
		wait := testbed.Patience
		if round%5 == 4 {
			wait = 2 * time.Millisecond
		}
		release, err := u.contender(wait)
		if errors.Is(err, errBusy) && wait < testbed.Patience {
			return nil
		}
		if err != nil {
			return err
		}
		if weight := inside.Add(u.weight); weight > limit {
			err = fmt.Errorf("the holders weigh %d, and the limit is %d", weight, limit)
		}
		time.Sleep(time.Duration(round%4) * time.Millisecond)
		inside.Add(-u.weight)
		return errors.Join(err, release())
	}
	var running sync.WaitGroup
	for i, u := range users {
		running.Go(func() {
			for round := range rounds {
				if err := use(u, i+round); err != nil {
					t.Errorf("user %d, round %d: %v", i, round, err)
					return
				}
			}
		})
	}
	running.Wait()
}
