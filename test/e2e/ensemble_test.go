//go:build e2e

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/e2e/cluster"
	"github.com/zklease/zklease/test/testbed"
)

var members = []string{"zklease-zookeeper-0", "zklease-zookeeper-1", "zklease-zookeeper-2"}

// holder is a pod with a lease on a lock of its own name, which it must not lose.
type holder struct {
	pod   *cluster.Pod
	api   testbed.API
	lease testbed.Reply
}

func startHolder(t *testing.T, namespace *cluster.Namespace, name string) *holder {
	t.Helper()
	namespace.Declare(name, v1alpha1.DistributedLockSpec{})
	h := &holder{pod: namespace.Start(cluster.Labelled(name))}
	h.api = h.pod.API()
	h.lease = h.api.MustAcquire(t, name)
	return h
}

// mustHaveLostNothing also gives the lease back.
func (h *holder) mustHaveLostNothing(t *testing.T) {
	t.Helper()
	if err := h.api.Look(t.Context(), h.lease.ID).Want(http.StatusOK); err != nil {
		t.Fatalf("%s: %v\n%s", h.pod.Name, err, h.pod.Log(sidecar))
	}
	h.api.MustRelease(t, h.lease.ID)
	next := h.api.MustAcquire(t, h.pod.Name)
	if next.Token <= h.lease.Token {
		t.Errorf("the token went from %d to %d", h.lease.Token, next.Token)
	}
	h.api.MustRelease(t, next.ID)
}

// mustBeWhole waits until the servers themselves say that they are one leader and its two followers.
func mustBeWhole(t *testing.T, system *cluster.Namespace) {
	t.Helper()
	system.Eventually(func() error {
		var modes []string
		for _, member := range members {
			mode, _ := system.Pod(member).Try("zookeeper", `bash -c 'exec 3<>/dev/tcp/127.0.0.1/2181; echo srvr >&3; grep ^Mode: <&3'`)
			modes = append(modes, strings.TrimPrefix(mode, "Mode: "))
		}
		if !slices.Equal(slices.Sorted(slices.Values(modes)), []string{"follower", "follower", "leader"}) {
			return fmt.Errorf("the members are %q", modes)
		}
		return nil
	})
}

// evictEachMember goes as fast as the disruption budget lets it, as a drain of every node does.
func evictEachMember(t *testing.T, system *cluster.Namespace) {
	t.Helper()
	for _, member := range members {
		pod := system.Pod(member).Object()
		system.Eventually(func() error {
			return kube.Client.SubResource("eviction").Create(t.Context(), pod, &policyv1.Eviction{})
		})
		system.Pod(member).Await("replaced", func(now *corev1.Pod) bool { return now.UID != pod.UID })
	}
	mustBeWhole(t, system)
}

// keepDown deletes a member, and lets no node have its next pod until the returned function is called.
func keepDown(t *testing.T, system *cluster.Namespace, member string) (letBack func()) {
	t.Helper()
	system.Apply(fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [""], apiVersions: [v1], operations: [CREATE], resources: [pods/binding], resourceNames: [%[2]s]}]
  validations: [{expression: "request.namespace != '%[1]s'", message: its node is lost}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, system.Name, member))
	letBack = func() {
		system.Kubectl("delete", "--ignore-not-found", "validatingadmissionpolicybinding,validatingadmissionpolicy", system.Name)
	}
	t.Cleanup(letBack)
	pod := system.Pod(member).Object()
	system.Eventually(func() error {
		binding := &corev1.Binding{Target: corev1.ObjectReference{Name: pod.Spec.NodeName}}
		if err := kube.Client.SubResource("binding").Create(t.Context(), pod, binding); !apierrors.IsInvalid(err) {
			return fmt.Errorf("the policy is not in force: %w", err)
		}
		return nil
	})
	system.Kubectl("delete", "pod", member)
	return letBack
}

func uids(system *cluster.Namespace, pods ...string) (all []types.UID) {
	for _, pod := range pods {
		all = append(all, system.Pod(pod).Object().UID)
	}
	return all
}

// upgradeWithAMemberDown wants the other two left alone until it is back.
func upgradeWithAMemberDown(t *testing.T, system *cluster.Namespace, flags ...string) {
	t.Helper()
	letBack := keepDown(t, system, members[0])
	system.Pod(members[0]).Await("waiting for a node", func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending })
	down, up := uids(system, members[0])[0], uids(system, members[1:]...)

	upgraded := make(chan error, 1)
	go func() { upgraded <- kube.Install(system.Name, flags...) }()
	system.Pod(members[0]).Await("updated first", func(pod *corev1.Pod) bool { return pod.UID != down })
	system.Eventually(func() error {
		log, err := kube.Kubectl("logs", "--namespace", system.Name, "--selector", "app.kubernetes.io/component=operator", "--container", "operator", "--tail", "-1")
		if _, since, _ := strings.Cut(log, `"pod":"`+members[0]); !strings.Contains(since, members[0]+" is not in the quorum") {
			return fmt.Errorf("the operator does not say what it waits for (%w): %s", err, log)
		}
		return nil
	})
	if now := uids(system, members[1:]...); !slices.Equal(now, up) {
		t.Error("a member was restarted while another was down")
	}
	letBack()
	testbed.Must(t, <-upgraded)
	for i, uid := range uids(system, members[1:]...) {
		if uid == up[i] {
			t.Errorf("%s was not updated", members[i+1])
		}
	}
	mustBeWhole(t, system)
}

// testUpgradeFromTheRelease has sidecars of the release, which know the members by their pods' names, beside a new one.
func testUpgradeFromTheRelease(t *testing.T) {
	system, namespace := kube.NewNamespace(t), kube.NewNamespace(t)
	installElsewhere(t, kube.Released, system)
	t.Cleanup(func() { namespace.Kubectl("delete", "dlock", "--all", "--timeout", cluster.Patience.String()) })
	namespace.Eventually(func() error { return injects(namespace) })
	holders := []*holder{startHolder(t, namespace, "old-a"), startHolder(t, namespace, "old-b")}
	defer namespace.Kubectl("delete", "pods", "--all", "--wait=false")

	upgradeWithAMemberDown(t, system, "--reset-then-reuse-values")
	// A rollback gives the roll back to Kubernetes only if Helm alone owns the strategy.
	if owners := system.Kubectl("get", "statefulset/zklease-zookeeper", "--output", "jsonpath={.metadata.managedFields[*].manager}"); strings.Contains(owners, "zklease") {
		t.Errorf("the StatefulSet's fields belong to %s", owners)
	}
	holders = append(holders, startHolder(t, namespace, "new"))
	evictEachMember(t, system)

	for i, image := range []string{kube.Released.Image, kube.Released.Image, kube.Image} {
		if got := holders[i].pod.Object().Spec.InitContainers[0].Image; got != image {
			t.Errorf("%s runs %s, want %s", holders[i].pod.Name, got, image)
		}
		holders[i].mustHaveLostNothing(t)
	}
}
