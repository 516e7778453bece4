package controllers_test

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

type (
	spec   = v1alpha1.DistributedLockSpec
	status = v1alpha1.DistributedLockStatus
)

func semaphore(permits int32) spec { return spec{Type: v1alpha1.Semaphore, Permits: &permits} }

// team is one test's namespace on a stack.
type team struct {
	*testing.T
	stack     *kube.Stack
	namespace string
	// chroot is the operator's.
	chroot string
}

func newTeam(t *testing.T, stack *kube.Stack) team {
	t.Helper()
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "team-"}}
	testbed.Must(t, stack.Client.Create(t.Context(), namespace))
	return team{T: t, stack: stack, namespace: namespace.Name}
}

// parallelTeam is a team on the shared stack.
func parallelTeam(t *testing.T) team {
	t.Parallel()
	return newTeam(t, stack)
}

func (t team) must(err error) {
	t.Helper()
	testbed.Must(t, err)
}

func (t team) connectString() string { return t.stack.ZooKeeper.ConnectString() + t.chroot }

func (t team) ref(name string) lock.Ref { return lock.Ref{Namespace: t.namespace, Name: name} }

func (t team) named(name string) *v1alpha1.DistributedLock {
	return &v1alpha1.DistributedLock{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: name}}
}

func (t team) apply(name string, spec spec) {
	t.Helper()
	resource := t.named(name)
	resource.Spec = spec
	t.must(t.stack.Client.Create(t.Context(), resource))
}

func (t team) declare(name string, spec spec) status {
	t.Helper()
	t.apply(name, spec)
	return t.awaitReason(name, v1alpha1.ReasonPublished)
}

func (t team) patch(name, patch string) {
	t.Helper()
	t.must(t.stack.Client.Patch(t.Context(), t.named(name), client.RawPatch(types.MergePatchType, []byte(patch))))
}

func (t team) delete(name string) {
	t.Helper()
	t.must(t.stack.Client.Delete(t.Context(), t.named(name)))
}

func (t team) await(name string, reached func(status) bool) status {
	t.Helper()
	resource := t.named(name)
	testbed.Eventually(t, func() error {
		if err := t.stack.Client.Get(t.Context(), client.ObjectKeyFromObject(resource), resource); err != nil {
			return err
		}
		if resource.Status.ObservedGeneration != resource.Generation || !reached(resource.Status) {
			return fmt.Errorf("lock %s has the status %+v", name, resource.Status)
		}
		return nil
	})
	return resource.Status
}

func (t team) awaitReason(name, reason string, says ...string) status {
	t.Helper()
	return t.await(name, func(s status) bool {
		ready := meta.FindStatusCondition(s.Conditions, v1alpha1.ConditionReady)
		return ready.Reason == reason && (ready.Status == metav1.ConditionTrue) == (reason == v1alpha1.ReasonPublished) &&
			!slices.ContainsFunc(says, func(text string) bool { return !strings.Contains(ready.Message, text) })
	})
}

func (t team) awaitCounts(name string, held, waiting int32) status {
	t.Helper()
	return t.await(name, func(s status) bool { return s.Held == held && s.Waiting == waiting })
}

func (t team) awaitGone(name string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		if err := t.stack.Client.Get(t.Context(), client.ObjectKey(t.ref(name)), t.named(name)); !apierrors.IsNotFound(err) {
			return fmt.Errorf("lock %s is still there (%w)", name, err)
		}
		return nil
	})
}

func (t team) awaitEvent(name, reason, says string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		var events eventsv1.EventList
		err := t.stack.Client.List(t.Context(), &events, client.InNamespace(t.namespace))
		if slices.ContainsFunc(events.Items, func(e eventsv1.Event) bool {
			return e.Regarding.Name == name && e.Regarding.UID != "" && e.Reason == reason && strings.Contains(e.Note, says)
		}) {
			return nil
		}
		return errors.Join(err, fmt.Errorf("no Event %s on %s says %q, of %+v", reason, name, says, events.Items))
	})
}

func (t team) sidecar(pod string, args ...string) *testbed.Sidecar {
	t.Helper()
	return t.stack.NewSidecar(t, testbed.SidecarOptions{Namespace: t.namespace, ZooKeeper: t.connectString(), Pod: pod, Args: args})
}

// queue starts an acquire, whose reply comes on the channel.
func (t team) queue(sidecar *testbed.Sidecar, name string, options ...string) <-chan testbed.Reply {
	reply := make(chan testbed.Reply, 1)
	go func() { reply <- sidecar.Acquire(t.Context(), name, append(options, "wait=50s")...) }()
	return reply
}

func (t team) wantProblem(reply testbed.Reply, code string) {
	t.Helper()
	if reply.Code != code {
		t.Fatalf("got %v, want the problem %s", reply, code)
	}
}

// awaitGrant tries until the lock is granted, through any kind of refusal.
func (t team) awaitGrant(sidecar *testbed.Sidecar, name string, options ...string) (reply testbed.Reply) {
	t.Helper()
	testbed.Eventually(t, func() error {
		reply = sidecar.Acquire(t.Context(), name, append(options, "wait=1s")...)
		return reply.Want(http.StatusOK)
	})
	return reply
}

// zooKeeper is a plain client, behind the operator's back.
type zooKeeper struct {
	*zksession.Session
	t team
}

func (t team) connect(credentials ...string) zooKeeper {
	t.Helper()
	session, err := zksession.Open(t.Context(), zksession.Config{
		Connect: t.connectString(), TickTime: t.stack.ZooKeeper.Tick, Timeout: 30 * time.Second, Credentials: credentials,
	})
	t.must(err)
	t.Cleanup(session.Close)
	return zooKeeper{session, t}
}

func (t team) connectAsAdmin() zooKeeper { return t.connect(zkformat.OperatorCredentials(t.stack.Key)) }

func (t team) connectAsMember() zooKeeper {
	return t.connect(zkformat.NamespaceCredentials(t.stack.Key, t.namespace))
}

var everyone = zk.WorldACL(zk.PermAll)

func (z zooKeeper) do(ops ...zksession.Op) []zksession.Result {
	z.t.Helper()
	results, err := z.Write(ops...)
	z.t.must(err)
	return results
}

// removeAll deletes a subtree in one write.
func (z zooKeeper) removeAll(node string) {
	z.t.Helper()
	z.do(z.deletions(node)...)
}

func (z zooKeeper) deletions(node string) (ops []zksession.Op) {
	names, _, err := z.Children(node)
	z.t.must(err)
	for _, name := range names {
		ops = append(ops, z.deletions(node+"/"+name)...)
	}
	return append(ops, zksession.Delete(node, zksession.AnyVersion))
}

func (z zooKeeper) awaitMissing(nodes ...string) {
	z.t.Helper()
	for _, node := range nodes {
		testbed.Eventually(z.t, func() error {
			if _, _, err := z.Get(node); !errors.Is(err, zk.ErrNoNode) {
				return fmt.Errorf("%s is still there (%w)", node, err)
			}
			return nil
		})
	}
}

func (z zooKeeper) awaitNode(node string) {
	z.t.Helper()
	testbed.Eventually(z.t, func() error { _, _, err := z.Get(node); return err })
}
