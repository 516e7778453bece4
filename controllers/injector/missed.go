package injector

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/events"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

// +kubebuilder:rbac:groups="",resources=pods,verbs=list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// missedReporter puts a Warning on each pod that asks for the sidecar and has none.
type missedReporter struct {
	events events.EventRecorder
}

func reportMissed(mgr manager.Manager) error {
	labelledAnew := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return e.ObjectOld.GetLabels()[Label] != e.ObjectNew.GetLabels()[Label]
	}}
	return builder.ControllerManagedBy(mgr).Named("missed-injection").
		For(&corev1.Pod{}, builder.WithPredicates(labelledAnew)).
		Complete(reconcile.AsReconciler(mgr.GetClient(), missedReporter{mgr.GetEventRecorder("zklease-injector")}))
}

func (r missedReporter) Reconcile(_ context.Context, pod *corev1.Pod) (reconcile.Result, error) {
	finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
	if pod.Labels[Label] == "true" && !finished && !hasSidecar(pod) {
		r.events.Eventf(pod, nil, corev1.EventTypeWarning, "SidecarMissing", "Inject",
			"The pod has the label %s but no sidecar: it was created before zklease was installed, or labelled afterwards. Recreate it.", Label)
	}
	return reconcile.Result{}, nil
}
