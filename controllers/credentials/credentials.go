// Package credentials gives each namespace with a labelled pod the Secret that its sidecars mount.
package credentials

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/handler"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/predicate"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/zklease/zklease/controllers/schedule"
	"github.com/zklease/zklease/controllers/state"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// Setup adds the controller to a manager. It looks again every
// minute, for a Secret that was deleted or a renewed certificate: it has no right to watch Secrets.
func Setup(mgr manager.Manager, secrets *state.Store, zooKeeper zksession.Config) error {
	byNamespace := handler.EnqueueRequestsFromMapFunc(func(_ context.Context, pod client.Object) []reconcile.Request {
		return []reconcile.Request{{NamespacedName: client.ObjectKey{Namespace: pod.GetNamespace(), Name: state.CredentialsSecret}}}
	})
	newPods := predicate.Funcs{
		UpdateFunc: func(event.UpdateEvent) bool { return false },
		DeleteFunc: func(event.DeleteEvent) bool { return false },
	}
	return builder.ControllerManagedBy(mgr).Named("credentials").
		Watches(&corev1.Pod{}, byNamespace, builder.WithPredicates(newPods)).
		WithOptions(controller.Options{ReconciliationTimeout: schedule.ReconcileTimeout, RateLimiter: schedule.RetrySoon()}).
		Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			var pods corev1.PodList
			if err := mgr.GetCache().List(ctx, &pods, client.InNamespace(request.Namespace), client.Limit(1)); err != nil || len(pods.Items) == 0 {
				return reconcile.Result{}, err
			}
			err := secrets.EnsureCredentials(ctx, request.Namespace, zooKeeper)
			if err != nil && !apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause) {
				return reconcile.Result{}, err
			}
			return reconcile.Result{RequeueAfter: time.Minute}, nil
		}))
}
