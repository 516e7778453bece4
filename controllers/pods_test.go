package controllers_test

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	eventsv1 "k8s.io/api/events/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/controllers/injector"
	"github.com/zklease/zklease/controllers/state"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/test/testbed"
)

// There is no kubelet here, so these tests write a pod's status as one would. Real pods are in test/e2e.

// pod returns a Pod with the containers app and helper, and a real sidecar that speaks for it.
func (t team) pod(name string) (*corev1.Pod, *testbed.Sidecar) {
	t.Helper()
	pod := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: name, Labels: map[string]string{injector.Label: "true"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}, {Name: "helper", Image: "helper"}}},
	}
	t.must(t.stack.Client.Create(t.Context(), pod))
	running := corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.NewTime(time.Now().Add(-time.Minute))}}
	pod.Status = corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{{Name: "app", State: running}, {Name: "helper", State: running}}}
	t.must(t.stack.Client.Status().Update(t.Context(), pod))
	// The session outlasts a test's patience, so it is never what frees a lock.
	return pod, t.sidecar(name, "--pod-uid", string(pod.UID), "--session-timeout=60s")
}

// crash ends containers in the second after the last lease was asked for.
func (t team) crash(pod *corev1.Pod, phase corev1.PodPhase, containers ...int) {
	t.Helper()
	finished := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(finished))
	t.reportEnd(pod, phase, finished, containers...)
}

func (t team) reportEnd(pod *corev1.Pod, phase corev1.PodPhase, finished time.Time, containers ...int) {
	t.Helper()
	for _, i := range containers {
		status := &pod.Status.ContainerStatuses[i]
		status.State = corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{
			ExitCode: 137, StartedAt: status.State.Running.StartedAt, FinishedAt: metav1.NewTime(finished),
		}}
	}
	pod.Status.Phase = phase
	t.must(t.stack.Client.Status().Update(t.Context(), pod))
}

func TestACrashFreesOnlyWhatNoOneElseCouldHold(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("jobs", spec{Keyed: true})
	pod, sidecar := t.pod("web")
	apps := sidecar.MustAcquire(t, "jobs", "key=app", "container=app")
	helpers := sidecar.MustAcquire(t, "jobs", "key=helper", "container=helper")
	anyones := sidecar.MustAcquire(t, "jobs", "key=any")
	t.awaitCounts("jobs", 3, 0)

	t.crash(pod, corev1.PodRunning, 0)
	nextRuns := sidecar.MustAcquire(t, "jobs", "key=app", "container=app")
	t.must(sidecar.Look(t.Context(), apps.ID).Want(http.StatusGone))
	t.awaitEvent("jobs", "LeaseFreed", "container app has ended")
	t.await("jobs", func(s status) bool {
		return s.Held == 3 && s.Holders[0].Suspect == "" && s.Holders[1].Key == "any" && strings.Contains(s.Holders[1].Suspect, "may be helper's")
	})
	for _, kept := range []testbed.Reply{helpers, anyones} {
		t.must(sidecar.Look(t.Context(), kept.ID).Want(http.StatusOK))
	}

	t.crash(pod, corev1.PodRunning, 1)
	t.await("jobs", func(s status) bool { return s.Held == 1 && s.Holders[0].Key == "app" })
	sidecar.MustRelease(t, nextRuns.ID)
}

func TestALeaseThatOutlivesACrashIsNeitherReportedFreedNorSuspect(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("kept", spec{Keyed: true})
	t.declare("freed", spec{})
	pod, sidecar := t.pod("web")
	stream, err := sidecar.Open(t.Context(), http.MethodPost, "/v1/locks/kept/acquire", "key=open&container=app&hold=true")
	t.must(err)
	defer stream.Body.Close()
	retrying := sidecar.WithKey(uuid.NewString())
	first := retrying.MustAcquire(t, "kept", "key=retried", "container=app")
	sidecar.MustAcquire(t, "freed", "container=app")
	t.awaitCounts("kept", 2, 0)
	t.awaitCounts("freed", 1, 0)

	// The next run retries once no doubt is left that it is the next, and before the kubelet speaks.
	finished := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(finished.Add(time.Second)))
	if retried := retrying.MustAcquire(t, "kept", "key=retried", "container=app"); retried.ID != first.ID {
		t.Fatalf("the retry got %v, and the first %v", retried, first)
	}
	t.reportEnd(pod, corev1.PodRunning, finished, 0)
	t.awaitEvent("freed", "LeaseFreed", "container app has ended")
	sidecar.MustAcquire(t, "kept", "key=later", "container=helper")
	t.await("kept", func(s status) bool { return s.Held == 3 && s.Holders[0].Suspect == "" && s.Holders[1].Suspect == "" })
	sidecar.MustRelease(t, first.ID)
	t.awaitCounts("kept", 2, 0)

	var events eventsv1.EventList
	t.must(t.stack.Client.List(t.Context(), &events, client.InNamespace(t.namespace)))
	for _, event := range events.Items {
		if event.Regarding.Name == "kept" {
			t.Errorf("got the Event %s: %s", event.Reason, event.Note)
		}
	}
}

func TestAnEndedPodsLocksAreFreedWithoutItsSidecar(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("api", semaphore(3))
	pod, sidecar := t.pod("job")
	other := t.sidecar("other")
	kept := other.MustAcquire(t, "api")
	sidecar.MustAcquire(t, "api", "permits=2")
	t.queue(sidecar, "api")
	t.awaitCounts("api", 3, 1)
	sidecar.Kill()

	t.crash(pod, corev1.PodFailed, 0, 1)
	t.must(t.stack.Client.Delete(t.Context(), pod))
	t.must(other.Acquire(t.Context(), "api", "permits=2", "wait=30s").Want(http.StatusOK))
	other.MustRelease(t, kept.ID)
	t.awaitEvent("api", "LeaseFreed", "the pod has ended")
}

func TestAVanishedPodOnlyMakesItsLeaseSuspect(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("db", spec{})
	pod, sidecar := t.pod("web-0")
	held := sidecar.MustAcquire(t, "db", "container=app")
	t.await("db", func(s status) bool { return s.Holder == "web-0" })
	t.must(t.stack.Client.Delete(t.Context(), pod, client.GracePeriodSeconds(0)))
	t.await("db", func(s status) bool { return s.Holder == "web-0 (suspect)" })

	// Nor does the end of a later pod with its name say anything about it.
	t.declare("other", spec{})
	namesake, itsSidecar := t.pod("web-0")
	itsSidecar.MustAcquire(t, "other")
	t.awaitCounts("other", 1, 0)
	t.crash(namesake, corev1.PodFailed, 0, 1)
	t.awaitCounts("other", 0, 0)
	sidecar.MustRelease(t, held.ID)
}

func TestALabelledPodsNamespaceGetsItsCredentials(tt *testing.T) {
	t := parallelTeam(tt)
	t.pod("web")
	testbed.Eventually(t, func() error {
		var secret corev1.Secret
		err := t.stack.Client.Get(t.Context(), client.ObjectKey{Namespace: t.namespace, Name: state.CredentialsSecret}, &secret)
		if string(secret.Data[state.CredentialsKey]) != zkformat.NamespaceCredentials(stack.Key, t.namespace)+"\n" {
			return fmt.Errorf("the Secret has other credentials (%w)", err)
		}
		return nil
	})
}
