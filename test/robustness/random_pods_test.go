package robustness

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/injector"
	"github.com/zklease/zklease/test/testbed"
)

// addPod starts a sidecar for a Pod with two containers: "app", which crashes, and "steady", where all other callers live.
func (w *world) addPod(options testbed.SidecarOptions) *pod {
	object := &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "pod-", Labels: map[string]string{injector.Label: "true"}},
		Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "app", Image: "app"}, {Name: "steady", Image: "steady"}}},
	}
	testbed.Must(w.t, w.Client.Create(w.t.Context(), object))
	options.Pod, options.Args = object.Name, []string{"--pod-uid", string(object.UID)}
	p := w.newPodWith(w.t, options)
	w.pods = append(w.pods, p)
	return p
}

// reportCrash writes what the kubelet would.
func (w *world) reportCrash(p *pod, finished time.Time) error {
	started := metav1.NewTime(w.began.Add(-time.Minute))
	patch, err := json.Marshal(corev1.Pod{Status: corev1.PodStatus{Phase: corev1.PodRunning, ContainerStatuses: []corev1.ContainerStatus{
		{Name: "app", State: corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, StartedAt: started, FinishedAt: metav1.NewTime(finished)}}},
		{Name: "steady", State: corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: started}}},
	}}})
	if err != nil {
		return err
	}
	object := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, Name: p.Pod}}
	return w.Client.Status().Patch(context.Background(), object, client.RawPatch(types.MergePatchType, patch))
}

// crash is a run of the container "app" that dies with a lease. Its next run may retry the request before the kubelet has spoken.
func (c *caller) crash(lock string) {
	r := request{Locks: []want{{Name: lock}}, Wait: patient, Container: "app", key: uuid.NewString()}
	l := c.acquire(r)
	if l == nil {
		return
	}
	// Only a crash in a later second proves that the request was this run's.
	finished := time.Now().Truncate(time.Second).Add(time.Second)
	time.Sleep(time.Until(finished))
	var next *lease
	// The first release frees such a lease under its new holder.
	if !c.pod.released && pick(c.random, true, false) {
		r.Wait = "0"
		next = c.acquire(r)
	}
	if next != nil && next.ID == l.ID {
		l.confirm(next.entitledUntil)
		next = l
		c.takenOver.Add(1)
	} else {
		l.record(slices.MinFunc([]time.Time{finished, l.entitledUntil}, time.Time.Compare))
	}
	if err := c.reportCrash(c.pod, finished); err != nil {
		c.t.Error(err)
	}
	c.crashes.Add(1)
	if next != nil {
		// It asks nothing meanwhile, since the sidecar would then wait for its answer to run out.
		time.Sleep(500 * time.Millisecond)
		next.release()
	}
}

// retry sends one request twice, and hangs the first up at some moment. The ttl frees a grant that meets the hang-up on its way.
func (c *caller) retry() {
	r := request{Locks: []want{{Name: pick(c.random, "retried", "redis")}}, Wait: patient, TTL: "2s", key: uuid.NewString()}
	ctx, hangUp := context.WithTimeout(context.Background(), between(c.random, 0, 40*time.Millisecond))
	defer hangUp()
	first, asked := make(chan testbed.Reply, 1), time.Now()
	go func() { first <- c.send(ctx, r) }()
	l := c.pause(20 * time.Millisecond).acquire(r)
	if earlier := <-first; l == nil {
		return
	} else if earlier.Status == http.StatusOK && earlier.ID != l.ID && l.Received.Before(promisedUntil(earlier)) {
		c.t.Errorf("one key got both %v and %v", earlier, l.Reply)
	}
	l.Sent = asked
	l.keep(20 * time.Millisecond)
	l.release()
	c.pause(400 * time.Millisecond)
}

// forceRelease asks as kubectl zklease does, and reports whether the pod held the lock and was told.
func (w *world) forceRelease(resource *v1alpha1.DistributedLock, p *pod, key string) (told bool, err error) {
	name, resource := v1alpha1.ReleaseAnnotationPrefix+uuid.NewString(), resource.DeepCopy()
	request := v1alpha1.ReleaseRequest{Pod: p.Pod, Key: key, Expires: metav1.NewTime(time.Now().Add(testbed.Patience))}
	text, err := json.Marshal(request)
	if err != nil {
		return false, err
	}
	patch := fmt.Appendf(nil, `{"metadata":{"annotations":{%q:%q}}}`, name, text)
	if err := w.Client.Patch(w.t.Context(), resource, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return false, err
	}
	err = testbed.Poll(func() error {
		err := w.Client.Get(w.t.Context(), client.ObjectKeyFromObject(resource), resource)
		if json.Unmarshal([]byte(resource.Annotations[name]), &request) != nil || request.Outcome == nil {
			return errors.Join(err, errors.New("the operator has not answered"))
		}
		return nil
	})
	return err == nil && request.Outcome.Told, err
}

// takeFromSomeone tries pods until several have had the lock. One release may well find a holder that was about to go.
func (s *saboteur) takeFromSomeone(name string) error {
	left := 4
	return testbed.Poll(func() error {
		told, err := s.forceRelease(s.locks[name], s.pod(), "")
		if told {
			left--
		}
		if left > 0 {
			return errors.Join(err, errors.New("too few of the pods that were tried held the lock"))
		}
		return nil
	})
}
