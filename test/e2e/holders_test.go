//go:build e2e

package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/e2e/cluster"
	"github.com/zklease/zklease/test/testbed"
)

const (
	sidecar = "zklease-sidecar"
	// work keeps a lease out of the second of its container's crash, where the kubelet's times cannot place it.
	work = "sleep 2; "
)

func restarted(container string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool {
		status := cluster.Status(pod, container)
		return status.RestartCount > 0 && status.Ready
	}
}

func TestCrashOfTheAppAloneFreesItsLease(t *testing.T) {
	t.Parallel()
	namespace := withLock(t)
	holder := namespace.Start(cluster.Labelled("holder", cluster.Shell("app", takeDB+work+"echo got $lease; "+cluster.Idle)))
	other := namespace.Start(cluster.Labelled("other")).API()
	first := holder.AwaitLog("app", "got")
	granted := queue(t, namespace, other)

	crashed := time.Now()
	holder.Crash("app")
	lease := granted()
	t.Logf("free %v after the crash", since(crashed, lease))

	// The next run does not wait on itself, and the news of the crash does not cost it its new lease.
	other.MustRelease(t, lease.ID)
	if second := holder.Await("restarted", restarted("app")).AwaitLog("app", "got"); second == first {
		t.Errorf("both runs printed %q", first)
	}
	mustStayTaken(t, other)
}

func TestEndOfAPodFreesItsLeaseBeforeItsSessionEnds(t *testing.T) {
	t.Parallel()
	namespace := withLock(t)
	pod := cluster.Labelled("holder", cluster.Shell("app", takeDB+"until [ -e /tmp/done ]; do sleep 0.2; done"))
	pod.Annotations["zklease.dev/session-timeout"] = "60s"
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	holder := namespace.Start(pod)
	other := namespace.Start(cluster.Labelled("other")).API()
	awaitHolder(namespace, "holder")
	granted := queue(t, namespace, other)

	holder.Exec("app", "touch /tmp/done")
	holder.AwaitSuccess()
	ended := time.Now()
	took := since(ended, granted())
	t.Logf("free %v after the pod was seen to have succeeded", took)
	if took > 30*time.Second {
		t.Error("it took the end of the session to free the lease")
	}
}

func TestCrashOfOneContainerSparesTheOthersLeases(t *testing.T) {
	t.Parallel()
	namespace := withLock(t)
	namespace.Declare("of-crasher", v1alpha1.DistributedLockSpec{})
	namespace.Declare("of-either", v1alpha1.DistributedLockSpec{})
	holder := namespace.Start(cluster.Labelled("holder", cluster.Shell("crasher", cluster.Idle), cluster.Shell("survivor", cluster.Idle)))
	other, api := namespace.Start(cluster.Labelled("other")).API(), holder.API()
	api.MustAcquire(t, "of-crasher", "container=crasher")
	survivors := api.MustAcquire(t, "db", "container=survivor")
	doubtful := api.MustAcquire(t, "of-either")

	holder.Exec("crasher", work)
	holder.Crash("crasher")
	other.MustAcquire(t, "of-crasher")
	namespace.AwaitLock("of-either", func(status v1alpha1.DistributedLockStatus) bool {
		return len(status.Holders) == 1 && status.Holders[0].Suspect != ""
	})
	mustStayTaken(t, other)
	testbed.Must(t, api.Look(t.Context(), survivors.ID).Want(http.StatusOK))
	testbed.Must(t, api.Look(t.Context(), doubtful.ID).Want(http.StatusOK))

	holder.Crash("survivor")
	other.MustAcquire(t, "db")
	other.MustAcquire(t, "of-either")
}

func TestCrashOfTheSidecarAloneLetsTheValidityRunOut(t *testing.T) {
	t.Parallel()
	namespace := withLock(t)
	pod := cluster.Labelled("holder")
	pod.Spec.ShareProcessNamespace = new(true)
	holder := namespace.Start(pod)
	other, api := namespace.Start(cluster.Labelled("other")).API(), holder.API()
	lease := api.MustAcquire(t, "db", "container=app")
	granted := queue(t, namespace, other)

	told := api.Look(t.Context(), lease.ID)
	testbed.Must(t, told.Want(http.StatusOK))
	holder.Exec("app", "kill -9 $(pidof zklease)")
	validUntil := told.Sent.Add(time.Duration(told.ValidForMs) * time.Millisecond)
	if early := -since(validUntil, granted()); early > 0 {
		t.Errorf("granted %v before the holder's validity had run out", early)
	}

	holder.Await("restarted", restarted(sidecar))
	testbed.Must(t, holder.API().Look(t.Context(), lease.ID).Want(http.StatusGone))
	holder.Exec("app", "/zklease/zklease --version")
}

func TestInitContainerHandsItsLeaseToThePod(t *testing.T) {
	t.Parallel()
	namespace := withLock(t)
	pod := cluster.Labelled("holder")
	pod.Spec.InitContainers = []corev1.Container{cluster.Shell("init", takeDB+"echo $lease")}
	holder := namespace.Start(pod)
	other, api := namespace.Start(cluster.Labelled("other")).API(), holder.API()

	// The app's next run relies on the lease as its first did.
	holder.Crash("app")
	holder.Await("restarted", restarted("app"))
	mustStayTaken(t, other)
	testbed.Must(t, api.Look(t.Context(), holder.Log("init")).Want(http.StatusOK))

	namespace.Kubectl("delete", "pod", "holder", "--wait=false")
	other.MustAcquire(t, "db")
}

func TestFailedInitContainerDoesNotWaitOnItself(t *testing.T) {
	t.Parallel()
	namespace := withLock(t)
	migrate := cluster.Shell("migrate", takeDB+"[ -e /scratch/tried ] || { touch /scratch/tried; "+work+"exit 1; }")
	migrate.VolumeMounts = []corev1.VolumeMount{{Name: "work", MountPath: "/scratch"}}
	pod := cluster.Labelled("holder")
	pod.Spec.InitContainers = []corev1.Container{migrate}
	pod.Spec.Volumes = []corev1.Volume{{Name: "work"}}

	holder := namespace.Start(pod).AwaitReady()
	if restarts := cluster.Status(holder.Object(), "migrate").RestartCount; restarts != 1 {
		t.Errorf("the init container restarted %d times", restarts)
	}
	mustStayTaken(t, holder.API())
}

// TestDeletedPodHoldsWhileItsAppLives has the next holder call the last one's app as soon as it is granted.
func TestDeletedPodHoldsWhileItsAppLives(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		onTerm, sessionTimeout string
		flags                  []string
	}{
		"draining for longer than its session": {onTerm: "sleep 20; exit", sessionTimeout: "15s"},
		"by force":                             {onTerm: "sleep 10; exit", sessionTimeout: "20s", flags: []string{"--force", "--grace-period=0"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			namespace := withLock(t)
			pod := cluster.Labelled("holder", cluster.Shell("app",
				"echo alive >/tmp/index.html; httpd -p 8080 -h /tmp; trap '"+test.onTerm+"' TERM; "+takeDB+"sleep 1d & wait"))
			pod.Annotations["zklease.dev/session-timeout"] = test.sessionTimeout
			holder := namespace.Start(pod).AwaitReady()
			awaitHolder(namespace, "holder")
			callHolder := "timeout 3 wget -qO- " + holder.Object().Status.PodIP + ":8080"
			next := namespace.Start(cluster.Labelled("next", cluster.Shell("app", takeDB+callHolder+" || true; echo granted; "+cluster.Idle)))
			namespace.AwaitLock("db", func(status v1alpha1.DistributedLockStatus) bool { return status.Waiting == 1 })
			// This shows that the call can succeed. After a forced deletion, the holder may be gone before it.
			next.AwaitReady().Exec("app", callHolder)

			namespace.Kubectl(append([]string{"delete", "pod", "holder", "--wait=false"}, test.flags...)...)
			if log := next.AwaitLog("app", "granted"); strings.Contains(log, "alive") {
				t.Error("the lock passed on while its holder was alive")
			}
		})
	}
}
