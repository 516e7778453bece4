// Package report has what the controllers share in telling users: refusals, which become conditions, and Events.
package report

import (
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/events"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/lock"
)

// Warn records a Warning. The API server would drop one whose note is too long.
func Warn(recorder events.EventRecorder, regarding, related runtime.Object, reason, action, note string) {
	const maxNote = 1024
	recorder.Eventf(regarding, related, corev1.EventTypeWarning, reason, action, "%s", strings.ToValidUTF8(note[:min(len(note), maxNote)], ""))
}

// LockReference names a lock whose resource may have gone.
func LockReference(def *lock.Definition) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: v1alpha1.GroupVersion.String(), Kind: "DistributedLock", Namespace: def.Namespace, Name: def.Name, UID: types.UID(def.UID)}
}

// PodReference goes on an Event as its related object, without which the Events of different pods would merge.
func PodReference(pod lock.Pod) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name, UID: types.UID(pod.UID)}
}
