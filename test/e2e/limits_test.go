//go:build e2e

package e2e

import (
	"encoding/json"
	"flag"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/e2e/cluster"
	"github.com/zklease/zklease/test/testbed"
)

var (
	overload = flag.Int("overload", 2, "how many times what fits a flood asks for")
	heldKeys = flag.Int("keys", 40_000, "how many keys are held under the operator, in steps of 5,000")
	keyLocks = flag.Int("key-locks", 1, "over how many locks those keys are spread")
)

// floodProgram is test/e2e/flood, built for the cluster's nodes.
var floodProgram = sync.OnceValues(func() ([]byte, error) {
	dir, err := os.MkdirTemp("", "zklease-flood-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	build := exec.Command("go", "build", "-ldflags=-s -w", "-o", dir, "./flood")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux")
	if output, err := build.CombinedOutput(); err != nil {
		return nil, fmt.Errorf("%w: %s", err, output)
	}
	return os.ReadFile(filepath.Join(dir, "flood"))
})

// startFlooder starts a pod whose app has /tmp/flood, and can see its sidecar's process.
func startFlooder(t *testing.T, namespace *cluster.Namespace, pod *corev1.Pod) *cluster.Pod {
	t.Helper()
	program, err := floodProgram()
	testbed.Must(t, err)
	pod.Spec.ShareProcessNamespace = new(true)
	started := namespace.Start(pod).AwaitReady()
	started.Feed("app", string(program), "cat >/tmp/flood; chmod +x /tmp/flood")
	return started
}

func withFloodLocks(t *testing.T) *cluster.Namespace {
	t.Helper()
	namespace := withLock(t)
	namespace.Declare("keys", v1alpha1.DistributedLockSpec{Keyed: true})
	namespace.Declare("again", v1alpha1.DistributedLockSpec{Keyed: true, Type: v1alpha1.ReentrantMutex})
	namespace.Declare("pools", v1alpha1.DistributedLockSpec{Keyed: true, Type: v1alpha1.Semaphore, Permits: new(int32(1000))})
	namespace.Declare("paused", v1alpha1.DistributedLockSpec{Type: v1alpha1.Semaphore, Permits: new(int32(0))})
	return namespace
}

// Without this, the floods would show nothing.
func TestMemoryLimitsAreEnforced(t *testing.T) {
	t.Parallel()
	pod := cluster.Labelled("greedy", cluster.Shell("app", "exec dd if=/dev/zero of=/dev/null bs=100M count=1"))
	pod.Spec.RestartPolicy = corev1.RestartPolicyNever
	pod.Spec.Containers[0].Resources.Limits = corev1.ResourceList{corev1.ResourceMemory: resource.MustParse("64Mi")}
	kube.NewNamespace(t).Start(pod).Await("killed", func(pod *corev1.Pod) bool {
		ended := cluster.Status(pod, "app").State.Terminated
		return ended != nil && ended.ExitCode == 137
	})
}

func TestFloodedSidecarStaysWithinItsLimitsAndLosesNothing(t *testing.T) {
	bystander := startHolder(t, kube.NewNamespace(t), "bystander")
	for _, flood := range []struct {
		kind string
		// fits is how many must have the outcome taken, and limit is what the refusal of the rest must name.
		fits         int
		taken, limit string
		// before is a flood that goes first, and memory the sidecar's limit if it is not the default.
		before, memory string
	}{
		{kind: "leases", fits: 5000, taken: "200", limit: "800 KiB"},
		{kind: "holds", fits: 5000, taken: "200", limit: "256 MiB"},
		{kind: "waiters", fits: 5000, taken: "open", limit: "256 MiB"},
		{kind: "timeouts", fits: 5000, taken: "409", limit: "256 MiB"},
		{kind: "watches", fits: 5000, taken: "200", limit: "256 MiB"},
		{kind: "silence", fits: 5000, taken: "open", limit: "256 MiB"},
		{kind: "reentries", fits: 19_990, taken: "200", limit: "20000"},
		{kind: "labels", fits: 15_000, taken: "200", limit: "256 MiB"},
		{kind: "long-keys", fits: 900, taken: "200", limit: "800 KiB"},
		{kind: "multi-locks", fits: 150, taken: "200", limit: "800 KiB"},
		{kind: "permits", fits: 4, taken: "200", limit: "800 KiB"},
		{kind: "headers", fits: 100, taken: "open", limit: "256 MiB"},
		{kind: "unread-lists", before: "leases 5000", fits: 500, limit: "2 lists at a time"},
		{kind: "waiters", memory: "64Mi", fits: 700, taken: "open", limit: "64 MiB"},
	} {
		t.Run(flood.kind+flood.memory, func(t *testing.T) {
			object := cluster.Labelled("noisy")
			if flood.memory != "" {
				object.Annotations["zklease.dev/memory-limit"] = flood.memory
			}
			pod := startFlooder(t, withFloodLocks(t), object)
			api := pod.API()
			held := api.MustAcquire(t, "db")
			if flood.before != "" {
				pod.Exec("app", "/tmp/flood "+flood.before)
			}

			var got struct {
				Counts                 map[string]int
				Refusals               map[string]int
				Late                   int
				Latest, SlowestRenewal string
			}
			// A pod joins one queue a write at a time, and a waiter that has not joined by its deadline is told 503.
			output := pod.Exec("app", fmt.Sprintf("/tmp/flood -stay 3s -wait %ds %s %d", 18+3**overload, flood.kind, *overload*flood.fits))
			testbed.Must(t, json.Unmarshal([]byte(output), &got))
			if flood.taken != "" && got.Counts[flood.taken] < flood.fits || *overload > 1 && !strings.Contains(fmt.Sprint(got.Refusals), flood.limit) {
				t.Errorf("want %d to be %s, and the rest refused for %q: %s", flood.fits, flood.taken, flood.limit, output)
			}
			if got.Latest != "" {
				t.Logf("%d were answered over 250 ms late, and the last %s after its deadline", got.Late, got.Latest)
			}
			// All that waited has now hung up at once, which costs memory too.
			testbed.Eventually(t, func() error { return api.Look(t.Context(), held.ID).Want(http.StatusOK) })
			api.MustRelease(t, held.ID)
			peak := pod.Exec("app", `grep VmHWM /proc/$(pidof zklease)/status`)
			t.Logf("%v; the slowest renewal took %s; %s", got.Counts, got.SlowestRenewal, strings.Join(strings.Fields(peak), " "))
			if status := cluster.Status(pod.Object(), sidecar); status.RestartCount > 0 {
				t.Errorf("the sidecar was restarted: %+v", status.LastTerminationState)
			}
		})
	}
	mustBeWhole(t, kube.In(t, cluster.System))
	bystander.mustHaveLostNothing(t)
}

var residentPattern = regexp.MustCompile(`(?m)^process_resident_memory_bytes (\S+)$`)

// followOperators samples their memory. The function that it returns gives the most so far, in MiB.
func followOperators(t *testing.T) func() float64 {
	t.Helper()
	system := kube.In(t, cluster.System)
	var mu sync.Mutex
	var most float64
	for name := range strings.FieldsSeq(system.Kubectl("get", "pods", "--selector", "app.kubernetes.io/component=operator", "--output", "jsonpath={.items[*].metadata.name}")) {
		api := testbed.API{URL: "http://" + system.Pod(name).Forward(8080)}
		go func() {
			for ; t.Context().Err() == nil; time.Sleep(500 * time.Millisecond) {
				if match := residentPattern.FindStringSubmatch(api.Call(t.Context(), http.MethodGet, "/metrics", "").Body); match != nil {
					bytes, _ := strconv.ParseFloat(match[1], 64) // Prometheus wrote it.
					mu.Lock()
					most = max(most, bytes/(1<<20))
					mu.Unlock()
				}
			}
		}()
	}
	return func() float64 {
		mu.Lock()
		defer mu.Unlock()
		return most
	}
}

// The sidecars run in one container, since the node has no room for dozens of pods.
func TestOperatorStaysSmallWithManyKeysHeld(t *testing.T) {
	const each = 5000
	sidecars, system := *heldKeys/each, kube.In(t, cluster.System)
	restarts := func() string {
		return system.Kubectl("get", "pods", "--output", "jsonpath={.items[*].status.containerStatuses[*].restartCount}")
	}
	restartsBefore := restarts()
	operatorMiB, namespace := followOperators(t), withFloodLocks(t)
	for i := range *keyLocks {
		namespace.Declare(fmt.Sprint("keys-", i), v1alpha1.DistributedLockSpec{Keyed: true})
	}
	object := cluster.Labelled("many")
	object.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "zklease-credentials", MountPath: "/etc/zklease"}}
	pod := startFlooder(t, namespace, object)
	api := pod.API()
	held := api.MustAcquire(t, "db")
	ensemble := namespace.AwaitLock("db", func(s v1alpha1.DistributedLockStatus) bool { return s.Held == 1 }).Status.Ensemble
	pod.Exec("app", fmt.Sprintf(`for port in $(seq 8001 %d); do
		/zklease/zklease sidecar --listen 127.0.0.1:$port --pod pod-$port --namespace %s --zookeeper %s --credentials-file /etc/zklease/credentials </dev/null >/tmp/$port.log 2>&1 &
		until /zklease/zklease pod probe http://127.0.0.1:$port 2>/dev/null; do sleep 0.1; done
		/tmp/flood -sidecar 127.0.0.1:$port -spread %d leases %d
	done`, 8000+sidecars, namespace.Name, ensemble, *keyLocks, each))

	namespace.AwaitLock("keys-0", func(s v1alpha1.DistributedLockStatus) bool {
		return int(s.Held) == sidecars*each / *keyLocks && len(s.Holders) == v1alpha1.MaxListed && (s.Approximate || *keyLocks > 1)
	})
	look := api.Call(t.Context(), http.MethodGet, "/v1/locks/keys-0", "")
	if !strings.Contains(look.Body, fmt.Sprintf(`"held":%d,`, sidecars*each / *keyLocks)) {
		t.Errorf("the sidecar says %.300v", look)
	}
	api.MustRelease(t, held.ID)
	released := time.Now()
	namespace.AwaitLock("db", func(s v1alpha1.DistributedLockStatus) bool { return s.Held == 0 })
	t.Logf("the sidecar answered in %v, and another lock's status followed in %v", look.Received.Sub(look.Sent), time.Since(released))

	// The deletion has the operator go through every key.
	namespace.Kubectl("delete", "pod", "many", "--wait=false", "--grace-period=1")
	namespace.Kubectl("delete", "dlock", "--all", "--timeout", (2 * cluster.Patience).String())
	if most := operatorMiB(); most == 0 || most > 200 {
		t.Errorf("an operator took %.0f MiB", most)
	} else {
		t.Logf("an operator took at most %.0f MiB", most)
	}
	mustBeWhole(t, system)
	if now := restarts(); now != restartsBefore {
		t.Errorf("the restarts of the operator and of ZooKeeper went from %s to %s", restartsBefore, now)
	}
}
