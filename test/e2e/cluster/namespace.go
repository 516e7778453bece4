package cluster

import (
	"context"
	"fmt"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
)

// Namespace is where a test works. Its methods fail the test, unless they return an error.
type Namespace struct {
	Name string

	cluster *Cluster
	t       *testing.T
}

// In returns a namespace that exists already, such as System.
func (c *Cluster) In(t *testing.T, name string) *Namespace {
	return &Namespace{Name: name, cluster: c, t: t}
}

// NewNamespace makes a namespace for the length of a test, and describes it if the test fails.
func (c *Cluster) NewNamespace(t *testing.T) *Namespace {
	t.Helper()
	object := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{GenerateName: "e2e-"}}
	testbed.Must(t, c.Client.Create(t.Context(), object))
	t.Cleanup(func() {
		if t.Failed() {
			t.Log(c.Describe(object.Name))
		}
		testbed.Must(t, client.IgnoreNotFound(c.Client.Delete(context.Background(), object)))
	})
	n := c.In(t, object.Name)
	n.Eventually(func() error { return n.Get("default", &corev1.ServiceAccount{}) })
	return n
}

// Eventually polls until check returns nil, and fails the test with its last error after Patience.
func (n *Namespace) Eventually(check func() error) {
	n.t.Helper()
	deadline := time.Now().Add(Patience)
	for err := check(); err != nil; err = check() {
		if time.Now().After(deadline) {
			n.t.Fatalf("still after %s: %v", Patience, err)
		}
		time.Sleep(250 * time.Millisecond)
	}
}

// Kubectl runs kubectl in the namespace, and returns what it prints.
func (n *Namespace) Kubectl(args ...string) string {
	n.t.Helper()
	output, err := n.cluster.Kubectl(append([]string{"--namespace", n.Name}, args...)...)
	testbed.Must(n.t, err)
	return output
}

// Apply applies YAML. For a file, use Kubectl("apply", "-f", path).
func (n *Namespace) Apply(manifest string) {
	n.t.Helper()
	_, err := n.cluster.run("kubectl", manifest, []string{"--namespace", n.Name, "apply", "--filename", "-"})
	testbed.Must(n.t, err)
}

// Get reads an object of the namespace.
func (n *Namespace) Get(name string, into client.Object) error {
	return n.cluster.Client.Get(n.t.Context(), client.ObjectKey{Namespace: n.Name, Name: name}, into)
}

// Create creates an object in the namespace.
func (n *Namespace) Create(object client.Object, options ...client.CreateOption) error {
	object.SetNamespace(n.Name)
	return n.cluster.Client.Create(n.t.Context(), object, options...)
}

// Declare creates a lock and waits until it is ready.
func (n *Namespace) Declare(name string, spec v1alpha1.DistributedLockSpec) *v1alpha1.DistributedLock {
	n.t.Helper()
	testbed.Must(n.t, n.Create(&v1alpha1.DistributedLock{ObjectMeta: metav1.ObjectMeta{Name: name}, Spec: spec}))
	return n.AwaitReason(name, v1alpha1.ReasonPublished)
}

// AwaitLock waits until a lock's status is of its latest spec and passes check.
func (n *Namespace) AwaitLock(name string, check func(v1alpha1.DistributedLockStatus) bool) *v1alpha1.DistributedLock {
	n.t.Helper()
	var lock *v1alpha1.DistributedLock
	n.Eventually(func() error {
		lock = &v1alpha1.DistributedLock{}
		if err := n.Get(name, lock); err != nil {
			return err
		}
		if lock.Status.ObservedGeneration != lock.Generation || !check(lock.Status) {
			return fmt.Errorf("the lock %s has the status %+v", name, lock.Status)
		}
		return nil
	})
	return lock
}

// AwaitReason waits until a lock's Ready condition has the given reason.
func (n *Namespace) AwaitReason(name, reason string) *v1alpha1.DistributedLock {
	n.t.Helper()
	return n.AwaitLock(name, func(status v1alpha1.DistributedLockStatus) bool {
		ready := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		return ready != nil && ready.Reason == reason
	})
}
