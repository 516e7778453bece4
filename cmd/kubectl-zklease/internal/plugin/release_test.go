package plugin_test

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	eventsv1 "k8s.io/api/events/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
)

func TestForcedReleaseTellsTheHolderFirstAndItsLateReleaseFreesNoSuccessor(t *testing.T) {
	t.Parallel()
	lock := declare(t, "forced", "db", v1alpha1.DistributedLockSpec{})
	stuck := stack.NewSidecar(t, testbed.SidecarOptions{Namespace: "forced", Pod: "stuck", SessionTimeout: 6 * time.Second})
	next := stack.NewSidecar(t, testbed.SidecarOptions{Namespace: "forced", Pod: "next"})
	viewer, editor := user(t, "viewer", "forced", "get", "list", "watch"), user(t, "editor", "forced", "get", "list", "watch", "patch")
	held := stuck.MustAcquire(t, "db")
	granted := make(chan testbed.Reply, 1)
	go func() { granted <- next.Acquire(t.Context(), "db", "wait=50s") }()

	testbed.Must(t, match(kubectl(t, viewer, "release", "db", "-n", "forced", "--holder", "stuck", "--yes"), "error: .*forbidden"))
	last := stuck.Look(t.Context(), held.ID)
	testbed.Must(t, last.Want(http.StatusOK))

	var out screen
	execute(t.Context(), &out, "y\n", editor, "release", "db", "-n", "forced", "--holder", "stuck")
	testbed.Must(t, match(out.String(), "editor took the lock from pod forced/stuck"))
	testbed.Eventually(t, func() error {
		look := stuck.Look(t.Context(), held.ID)
		if look.Status == http.StatusOK {
			last = look
		}
		return match(look.String(), "^410 .*editor forced its release")
	})

	successor := <-granted
	testbed.Must(t, successor.Want(http.StatusOK))
	if promised := last.Sent.Add(time.Duration(last.ValidForMs) * time.Millisecond); successor.Received.Before(promised) {
		t.Errorf("the successor was granted %v before the holder's time ran out", promised.Sub(successor.Received))
	}
	testbed.Must(t, stuck.Release(t.Context(), held.ID).Want(http.StatusGone))
	testbed.Must(t, stuck.Acquire(t.Context(), "db", "wait=0").Want(http.StatusConflict))
	next.MustRelease(t, successor.ID)

	testbed.Eventually(t, func() error {
		var events eventsv1.EventList
		testbed.Must(t, stack.Client.List(t.Context(), &events, client.InNamespace("forced")))
		return match(fmt.Sprint(events.Items), "ForcedRelease.*editor took the lock from pod forced/stuck")
	})
	testbed.Must(t, stack.Client.Get(t.Context(), client.ObjectKeyFromObject(lock), lock))
	if len(lock.Annotations) > 0 {
		t.Errorf("the request is still there: %v", lock.Annotations)
	}
}

func TestForcedReleaseTakesOneKeyOnceFromAnUnlistedHolder(t *testing.T) {
	t.Parallel()
	declare(t, "owner", "orders", v1alpha1.DistributedLockSpec{Keyed: true, SharedWith: []string{"guest"}})
	pod := stack.NewSidecar(t, testbed.SidecarOptions{Namespace: "guest", Pod: "worker"})
	acquire := func(key int) string {
		return pod.MustAcquire(t, "orders", "namespace=owner", fmt.Sprint("key=", key)).ID
	}
	take := func(key int, id string) {
		testbed.Must(t, match(kubectl(t, "release", "orders", "-n", "owner", "--holder", "guest/worker", "--key", fmt.Sprint(key), "--yes"), "took key"))
		testbed.Eventually(t, func() error { return pod.Look(t.Context(), id).Want(http.StatusGone) })
		testbed.Must(t, pod.Release(t.Context(), id).Want(http.StatusGone))
	}
	var leases []string
	for key := range v1alpha1.MaxListed + 2 {
		leases = append(leases, acquire(key))
	}
	unlisted := len(leases) - 1
	take(unlisted, leases[unlisted])
	leases[unlisted] = acquire(unlisted)
	// The first order is still in the mailbox when the second comes.
	take(0, leases[0])
	for _, id := range leases[1:] {
		pod.MustRelease(t, id)
	}
}
