package interop

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/curator"
)

// describe leaves out a foreign client's owner, which is the address of this machine.
func describe(contenders []v1alpha1.Contender) []string {
	var lines []string
	for _, c := range contenders {
		who := c.Pod + "/" + c.Owner
		if c.Foreign {
			who = "foreign" + c.Pod
		}
		if c.Permits > 0 {
			who += fmt.Sprint(" ", c.Permits)
		}
		lines = append(lines, strings.Join(strings.Fields(who+" "+c.Mode+" "+c.Key), " "))
	}
	return lines
}

func (p place) awaitListed(t *testing.T, held int32, holders, waiters []string) {
	t.Helper()
	p.awaitStatus(t, func(status v1alpha1.DistributedLockStatus) error {
		got := []any{status.Path, status.Held, int(status.Waiting), describe(status.Holders), describe(status.Waiters)}
		if diff := cmp.Diff([]any{p.path, held, len(waiters), holders, waiters}, got); diff != "" {
			return errors.New("status (-want +got):\n" + diff)
		}
		return nil
	})
}

func TestALockIsDeclaredOnAPathInUse(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	release := p.curator(curator.Mutex).take(t)
	p.open(t, mutex)
	p.awaitListed(t, 1, []string{"foreign"}, nil)
	if reply := podA.Acquire(t.Context(), p.name, "wait=100ms"); reply.Code != "busy" || !strings.Contains(reply.Body, "foreign client") {
		t.Errorf("got %v", reply)
	}

	ours := p.sidecar(podA, "owner=job").queue(t)
	p.awaitQueue(t, 1, 1)
	theirs := p.curator(curator.Mutex).queue(t)
	p.awaitListed(t, 1, []string{"foreign"}, []string{"pod-a/job", "foreign"})
	release()
	release = ours.granted()
	p.awaitListed(t, 1, []string{"pod-a/job"}, []string{"foreign"})
	release()
	theirs.granted()()
	p.awaitListed(t, 0, nil, nil)
}

func TestStatusShowsAForeignClientsModeAndKey(t *testing.T) {
	t.Parallel()
	spec := readWrite
	spec.Keyed = true
	p := newPlace(t).open(t, spec)
	key := place{path: p.path + "/a%2Fb"}
	release := key.curator(curator.Read).take(t)
	writer := key.curator(curator.Write).queue(t)
	p.awaitListed(t, 1, []string{"foreign read a/b"}, []string{"foreign write a/b"})
	release()
	writer.granted()()
	p.awaitListed(t, 0, nil, nil)
}

// Curator makes its permit's node before it waits for room.
func TestStatusCountsAForeignWaitersPermitAsWaiting(t *testing.T) {
	t.Parallel()
	p := newPlace(t).open(t, semaphore)
	defer p.sidecar(podA, "permits=2", "owner=job").take(t)()
	release := p.curator(curator.Semaphore).take(t)
	next := p.curator(curator.Semaphore).queue(t)
	p.awaitListed(t, permits, []string{"pod-a/job 2", "foreign 1"}, []string{"foreign 1"})
	release()
	next.granted()()
}

func TestDeletingTheResourceLeavesCuratorAlone(t *testing.T) {
	t.Parallel()
	p := newPlace(t)
	theirs := p.curator(curator.Mutex)
	release := theirs.take(t)
	p.open(t, mutex)
	ours := p.sidecar(podA).queue(t)
	p.awaitQueue(t, 1, 1)

	lock := &v1alpha1.DistributedLock{}
	lock.Namespace, lock.Name = "default", p.name
	if err := stack.Client.Delete(t.Context(), lock); err != nil {
		t.Fatal(err)
	}
	if <-ours.done; ours.err == nil || !strings.Contains(ours.err.Error(), "lock_deleted") {
		t.Fatalf("our waiter got the error %v", ours.err)
	}
	theirs.isKeptOut(t)
	release()
	theirs.take(t)()
}
