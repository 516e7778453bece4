package pods

import (
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zklease/zklease/controllers/injector"
	"github.com/zklease/zklease/internal/lock"
)

func second(n float64) metav1.Time { return metav1.NewTime(time.UnixMilli(1e12 + int64(n*1000))) }

func running(started float64) corev1.ContainerState {
	return corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: second(started)}}
}

func exited(code int32, started, finished float64) corev1.ContainerState {
	return corev1.ContainerState{Terminated: &corev1.ContainerStateTerminated{ExitCode: code, StartedAt: second(started), FinishedAt: second(finished)}}
}

func waiting(reason string) corev1.ContainerState {
	return corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: reason}}
}

// runs is a container's states, the present one last.
type runs []corev1.ContainerState

// podOf has a sidecar, and those of the containers init, app and helper that are given.
func podOf(policy corev1.RestartPolicy, containers map[string]runs) *corev1.Pod {
	pod := &corev1.Pod{Spec: corev1.PodSpec{RestartPolicy: policy}}
	pod.Spec.InitContainers = []corev1.Container{{Name: injector.SidecarName, RestartPolicy: new(corev1.ContainerRestartPolicyAlways)}}
	pod.Status.InitContainerStatuses = []corev1.ContainerStatus{{Name: injector.SidecarName, State: running(0)}}
	for _, name := range []string{"init", "app", "helper"} {
		states := containers[name]
		if states == nil {
			continue
		}
		status := corev1.ContainerStatus{Name: name, State: states[len(states)-1]}
		if len(states) > 1 {
			status.LastTerminationState = states[0]
			if status.State.Waiting == nil {
				status.RestartCount = 1
			}
		}
		specs, statuses := &pod.Spec.Containers, &pod.Status.ContainerStatuses
		if name == "init" {
			specs, statuses = &pod.Spec.InitContainers, &pod.Status.InitContainerStatuses
		}
		*specs, *statuses = append(*specs, corev1.Container{Name: name}), append(*statuses, status)
	}
	return pod
}

func TestWhatAPodsStatusProves(t *testing.T) {
	const always, onFailure, never = corev1.RestartPolicyAlways, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever
	type lease struct {
		container string
		asked     float64
	}
	type pod = map[string]runs
	for name, c := range map[string]struct {
		policy               corev1.RestartPolicy
		pod                  pod
		freed, suspect, kept []lease
	}{
		"nothing has happened": {policy: always, pod: pod{"app": {running(1)}}, kept: []lease{{"app", 5}, {"", 5}}},
		"the next run may be ahead of the status": {
			policy: always, pod: pod{"app": {exited(137, 1, 10)}},
			freed: []lease{{"app", 9.9}, {"", 9.9}, {"misspelt", 9.9}}, suspect: []lease{{"app", 10.1}}, kept: []lease{{"app", 11}},
		},
		"a restart within the second": {
			policy: always, pod: pod{"app": {exited(137, 1, 10), running(10)}},
			freed: []lease{{"app", 9.9}}, suspect: []lease{{"app", 10}, {"app", 10.9}}, kept: []lease{{"app", 11}},
		},
		"a process runs before its start is noted": {
			policy: always, pod: pod{"app": {exited(137, 1, 10), running(11)}}, freed: []lease{{"app", 10.4}}, suspect: []lease{{"app", 10.9}},
		},
		"a later restart ends the doubt": {
			policy: always, pod: pod{"app": {exited(137, 1, 10), running(20)}}, freed: []lease{{"app", 10.9}}, kept: []lease{{"app", 19.9}},
		},
		"so does a back-off": {
			policy: always, pod: pod{"app": {exited(1, 10, 10), waiting("CrashLoopBackOff")}}, freed: []lease{{"app", 10.9}}, kept: []lease{{"app", 11}},
		},
		"and a container that will not restart": {policy: never, pod: pod{"app": {exited(1, 10, 10)}}, freed: []lease{{"app", 10.9}}},
		"a clean exit before a restart":         {policy: always, pod: pod{"app": {exited(0, 1, 10)}}, freed: []lease{{"app", 5}}},
		"a completed container": {
			policy: onFailure, pod: pod{"app": {exited(0, 1, 10)}, "helper": {running(1)}}, suspect: []lease{{"app", 5}}, kept: []lease{{"", 5}},
		},
		"one of two crashes": {
			policy: always, pod: pod{"app": {exited(137, 1, 10)}, "helper": {running(6)}},
			freed: []lease{{"app", 7}, {"", 5}}, suspect: []lease{{"", 5.9}, {"", 7}}, kept: []lease{{"helper", 7}},
		},
		"one crashes and the other completes": {
			policy: onFailure, pod: pod{"app": {exited(1, 1, 10)}, "helper": {exited(0, 1, 8)}}, freed: []lease{{"", 5}, {"", 9}},
		},
		"a container that seems to wait may have started": {
			policy: never, pod: pod{"app": {exited(1, 1, 10)}, "helper": {waiting("ContainerCreating")}}, freed: []lease{{"", 9}}, suspect: []lease{{"", 10.5}},
		},
		"an init container hands over for the life of the pod": {
			policy: always, pod: pod{"init": {exited(0, 1, 3)}, "app": {exited(137, 4, 10), running(20)}},
			freed: []lease{{"", 5}, {"app", 3.9}}, suspect: []lease{{"", 3.9}}, kept: []lease{{"init", 2}},
		},
		"an init container fails": {
			policy: always, pod: pod{"init": {exited(1, 3, 3), waiting("CrashLoopBackOff")}, "app": {waiting("PodInitializing")}},
			freed: []lease{{"init", 3.5}, {"", 3.5}},
		},
		"and then succeeds": {
			policy: always, pod: pod{"init": {exited(1, 1, 3), exited(0, 13, 14)}, "app": {running(15)}},
			freed: []lease{{"init", 2}, {"", 2}}, kept: []lease{{"init", 13}, {"", 13}},
		},
		"the kubelet has lost sight of it": {
			policy: never, pod: pod{"app": {{Terminated: &corev1.ContainerStateTerminated{ExitCode: 137, Reason: "ContainerStatusUnknown"}}}},
			kept: []lease{{"app", 5}},
		},
	} {
		containers := containersOf(podOf(c.policy, c.pod))
		for want, leases := range map[string][]lease{"freed": c.freed, "suspect": c.suspect, "kept": c.kept} {
			for _, l := range leases {
				got, verdict := "kept", containers.Judge(lock.Caller{Container: l.container, Since: second(l.asked).Time})
				if verdict.Dead {
					got = "freed"
				} else if verdict.Why != "" {
					got = "suspect"
				}
				if got != want {
					t.Errorf("%s: the lease %+v is %s, not %s", name, l, got, want)
				}
			}
		}
	}
}

func TestOnlyTheKubeletEndsAPod(t *testing.T) {
	for name, c := range map[string]struct {
		phase   corev1.PodPhase
		sidecar corev1.ContainerState
		reason  string
		ended   bool
	}{
		"all has exited":           {corev1.PodFailed, exited(0, 0, 11), "", true},
		"all is about to restart":  {corev1.PodRunning, exited(137, 0, 10), "", false},
		"the sidecar runs on":      {corev1.PodFailed, running(0), "", false},
		"its node is out of reach": {corev1.PodFailed, exited(137, 0, 10), "DeletionByPodGC", false},
	} {
		pod := podOf(corev1.RestartPolicyAlways, map[string]runs{"app": {exited(137, 1, 10)}})
		pod.Status.Phase, pod.Status.InitContainerStatuses[0].State = c.phase, c.sidecar
		pod.Status.Conditions = []corev1.PodCondition{{Type: corev1.DisruptionTarget, Reason: c.reason}}
		if got := hasEnded(pod); got != c.ended {
			t.Errorf("%s: ended is %v", name, got)
		}
	}
}
