package robustness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"path"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

type spec = v1alpha1.DistributedLockSpec

func semaphore(permits int32) spec { return spec{Type: v1alpha1.Semaphore, Permits: &permits} }

var declared atomic.Int64

// declare makes a lock of a name that no other test has.
func declare(t *testing.T, stack *kube.Stack, s spec) *v1alpha1.DistributedLock {
	t.Helper()
	name := fmt.Sprintf("test%d", declared.Add(1))
	if s.Access == v1alpha1.AccessOpen {
		s.Path = "/curator/" + name
	}
	return stack.MustDeclare(t, name, s)
}

// resize returns once the operator has published the new limit.
func resize(ctx context.Context, stack *kube.Stack, lock *v1alpha1.DistributedLock, permits int) error {
	lock = lock.DeepCopy()
	patch := client.RawPatch("application/merge-patch+json", fmt.Appendf(nil, `{"spec":{"permits":%d}}`, permits))
	if err := stack.Client.Patch(ctx, lock, patch); err != nil {
		return err
	}
	return stack.AwaitReady(ctx, lock)
}

// remove deletes a lock and waits until it has gone.
func remove(ctx context.Context, stack *kube.Stack, lock *v1alpha1.DistributedLock) error {
	if err := stack.Client.Delete(ctx, lock.DeepCopy()); err != nil {
		return err
	}
	return testbed.Poll(func() error {
		var left v1alpha1.DistributedLock
		err := stack.Client.Get(ctx, client.ObjectKeyFromObject(lock), &left)
		if err == nil {
			return fmt.Errorf("lock %s is still being deleted: %+v", lock.Name, left.Status)
		}
		return client.IgnoreNotFound(err)
	})
}

func recreate(ctx context.Context, stack *kube.Stack, lock *v1alpha1.DistributedLock) error {
	if err := remove(ctx, stack, lock); err != nil {
		return err
	}
	_, err := stack.Declare(ctx, lock.Namespace, lock.Name, lock.Spec)
	return err
}

// asOperator opens a session with the operator's rights, to look at the tree or to meddle with it.
func asOperator(t *testing.T, stack *kube.Stack) *zksession.Session {
	t.Helper()
	return openSession(t, zksession.Config{
		Connect: stack.ZooKeeper.ConnectString(), TickTime: stack.ZooKeeper.Tick,
		Credentials: []string{zkformat.OperatorCredentials(stack.Key)},
	})
}

func openSession(t *testing.T, config zksession.Config) *zksession.Session {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	defer cancel()
	config.Timeout = longSession
	session, err := zksession.Open(ctx, config)
	testbed.Must(t, err)
	t.Cleanup(session.Close)
	return session
}

// nodes lists what is under a lock's path, but for the lasting parents of a plain semaphore.
func nodes(session *zksession.Session, lock *v1alpha1.DistributedLock) (found []string, err error) {
	if err := session.Sync(); err != nil {
		return nil, err
	}
	for queue := []string{lock.Status.Path}; len(queue) > 0; queue = queue[1:] {
		children, _, err := session.Children(queue[0])
		if err != nil && !errors.Is(err, zk.ErrNoNode) {
			return nil, err
		}
		for _, child := range children {
			queue = append(queue, path.Join(queue[0], child))
			if lock.Spec.Keyed || child != "locks" && child != "leases" {
				found = append(found, path.Join(queue[0], child))
			}
		}
	}
	return found, nil
}

// awaitNodes waits until a lock has exactly so many nodes, and returns them.
func awaitNodes(t *testing.T, session *zksession.Session, lock *v1alpha1.DistributedLock, want int) (found []string) {
	t.Helper()
	testbed.Eventually(t, func() (err error) {
		if found, err = nodes(session, lock); err == nil && len(found) != want {
			err = fmt.Errorf("lock %s has %d nodes, want %d", lock.Name, len(found), want)
			for _, node := range found[:min(len(found), 10)] {
				data, _, _ := session.Get(node)
				err = fmt.Errorf("%w\n%s %s", err, node, data)
			}
		}
		return err
	})
	return found
}

// queue asks for a lock in the background, and returns once the sidecar lists that many waiters.
func queue(t *testing.T, api testbed.API, lock string, waiters int) <-chan testbed.Reply {
	t.Helper()
	answer := make(chan testbed.Reply, 1)
	go func() { answer <- api.Acquire(t.Context(), lock) }()
	testbed.Eventually(t, func() error {
		if len(answer) > 0 {
			t.Fatalf("did not have to wait for %s: %v", lock, <-answer)
		}
		reply := api.Call(t.Context(), http.MethodGet, "/v1/locks/"+lock, "")
		var status struct{ Waiters []any }
		if json.Unmarshal([]byte(reply.Body), &status) != nil || len(status.Waiters) != waiters {
			return fmt.Errorf("want %d waiters: %v", waiters, reply)
		}
		return nil
	})
	return answer
}

func awaitGrant(t *testing.T, answer <-chan testbed.Reply) testbed.Reply {
	t.Helper()
	select {
	case reply := <-answer:
		testbed.Must(t, reply.Want(http.StatusOK))
		return reply
	case <-time.After(2 * testbed.Patience):
		t.Fatal("the waiter was never granted")
		return testbed.Reply{}
	}
}

func wantWaiting(t *testing.T, answer <-chan testbed.Reply) {
	t.Helper()
	if len(answer) > 0 {
		t.Fatalf("the waiter was answered too early: %v", <-answer)
	}
}

// wantBusy fails if the lock is granted within half a second. It asks again while the sidecar is still connecting.
func wantBusy(t *testing.T, api testbed.API, lock string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		reply := api.Acquire(t.Context(), lock, "wait=500ms")
		if reply.Status == http.StatusServiceUnavailable {
			return errors.New(reply.String())
		}
		if reply.Code != "busy" {
			t.Fatalf("got %v, want busy", reply)
		}
		return nil
	})
}

func wantHigherToken(t *testing.T, earlier, later testbed.Reply) {
	t.Helper()
	if earlier.Token <= 0 || later.Token <= earlier.Token {
		t.Errorf("token %d was followed by %d", earlier.Token, later.Token)
	}
}

// promisedUntil is the earliest moment at which the validity in a reply can end.
func promisedUntil(reply testbed.Reply) time.Time {
	return reply.Sent.Add(time.Duration(reply.ValidForMs) * time.Millisecond)
}
