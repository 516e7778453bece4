package pods

import (
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/zklease/zklease/controllers/injector"
	"github.com/zklease/zklease/internal/lock"
)

const (
	// The kubelet rounds its times down to this.
	statusResolution = time.Second
	// startLag allows for a runtime that notes a container's start only after its process is running.
	startLag = 500 * time.Millisecond
)

// hasEnded reports whether the kubelet says that nothing in the pod runs, or will run again.
func hasEnded(pod *corev1.Pod) bool {
	if pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed {
		return false
	}
	// The control plane also fails the pods of a node that it has lost, where they may be running still.
	if slices.ContainsFunc(pod.Status.Conditions, func(condition corev1.PodCondition) bool { return condition.Reason == "DeletionByPodGC" }) {
		return false
	}
	statuses := allStatuses(pod)
	return slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool { return status.State.Terminated != nil }) &&
		!slices.ContainsFunc(statuses, func(status corev1.ContainerStatus) bool { return status.State.Running != nil })
}

func allStatuses(pod *corev1.Pod) []corev1.ContainerStatus {
	return slices.Concat(pod.Status.InitContainerStatuses, pod.Status.ContainerStatuses, pod.Status.EphemeralContainerStatuses)
}

// role is what a container's spec says about its restarts.
type role struct {
	name string
	// init is set on one that runs to its end before the next starts.
	init    bool
	restart corev1.RestartPolicy
}

// callers lists the containers that can reach the sidecar.
func callers(pod *corev1.Pod) (roles []role) {
	policy := func(container corev1.Container) corev1.RestartPolicy {
		switch {
		case len(container.RestartPolicyRules) > 0:
			return corev1.RestartPolicyAlways
		case container.RestartPolicy != nil:
			return corev1.RestartPolicy(*container.RestartPolicy)
		}
		return pod.Spec.RestartPolicy
	}
	for _, container := range pod.Spec.InitContainers {
		if container.Name == injector.SidecarName {
			roles = slices.DeleteFunc(roles, func(earlier role) bool { return earlier.init })
			continue
		}
		keepsRunning := container.RestartPolicy != nil && *container.RestartPolicy == corev1.ContainerRestartPolicyAlways
		roles = append(roles, role{name: container.Name, init: !keepsRunning, restart: policy(container)})
	}
	for _, container := range pod.Spec.Containers {
		if container.Name != injector.SidecarName {
			roles = append(roles, role{name: container.Name, restart: policy(container)})
		}
	}
	for _, container := range pod.Spec.EphemeralContainers {
		roles = append(roles, role{name: container.Name, restart: corev1.RestartPolicyNever})
	}
	return roles
}

// containersOf works out what a pod's status proves. The status is always behind:
// a container that it calls waiting or terminated may be running by now.
func containersOf(pod *corev1.Pod) lock.Containers {
	statuses := map[string]corev1.ContainerStatus{}
	// The status is at least as new as the last end that it tells of.
	var known time.Time
	for _, status := range allStatuses(pod) {
		statuses[status.Name] = status
		known = later(known, finishedAt(status.State), finishedAt(status.LastTerminationState))
	}
	var containers lock.Containers
	for _, role := range callers(pod) {
		status := statuses[role.name]
		container := role.read(status)
		if status.State.Running == nil && status.State.Terminated == nil && status.LastTerminationState.Terminated == nil && status.RestartCount == 0 {
			container.From = known
		}
		if role.init {
			// Those after it start only once a later run of it has succeeded.
			known = later(known, container.DeadBefore)
		}
		containers = append(containers, container)
	}
	return containers
}

func (r role) read(status corev1.ContainerStatus) lock.Container {
	container := lock.Container{Name: r.name}
	started, ended := startedAt(status.State), finishedAt(status.State)
	if status.RestartCount == 0 && !started.IsZero() {
		container.From = started.Add(-startLag)
	}
	if last := finishedAt(status.LastTerminationState); !last.IsZero() {
		container.DeadBefore, container.DoubtBefore = last, last.Add(statusResolution)
		if !started.IsZero() {
			container.DeadBefore = later(last, started.Add(-startLag))
		} else if waiting := status.State.Waiting; waiting != nil && waiting.Reason == "CrashLoopBackOff" {
			// No back-off is shorter than a second.
			container.DeadBefore = container.DoubtBefore
		}
	}
	if ended.IsZero() {
		return container
	}

	over := ended.Add(statusResolution)
	switch succeeded := status.State.Terminated.ExitCode == 0; {
	case succeeded && (r.init || r.restart != corev1.RestartPolicyAlways):
		container.Until, container.HandsOn = over, r.init
	case r.restart == corev1.RestartPolicyNever:
		container.Until, container.DeadBefore = over, over
	default:
		container.DeadBefore, container.DoubtBefore = ended, over
	}
	return container
}

func startedAt(state corev1.ContainerState) time.Time {
	switch {
	case state.Running != nil:
		return state.Running.StartedAt.Time
	case state.Terminated != nil:
		return state.Terminated.StartedAt.Time
	}
	return time.Time{}
}

// finishedAt is zero also for a container that the kubelet has lost sight of.
func finishedAt(state corev1.ContainerState) time.Time {
	if state.Terminated == nil {
		return time.Time{}
	}
	return state.Terminated.FinishedAt.Time
}

func later(times ...time.Time) time.Time { return slices.MaxFunc(times, time.Time.Compare) }
