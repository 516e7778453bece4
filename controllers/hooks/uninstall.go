package hooks

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/zklease/zklease/api/v1alpha1"
)

var operatorPods = client.MatchingLabels{"app.kubernetes.io/name": "zklease", "app.kubernetes.io/component": "operator"}

func uninstall(ctx context.Context, kube client.Client, namespace string) error {
	// An operator that is still shutting down would put the finalizer back.
	err := wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		var pods corev1.PodList
		err := kube.List(ctx, &pods, client.InNamespace(namespace), operatorPods)
		return err == nil && !slices.ContainsFunc(pods.Items, mayRun), err
	})
	if err != nil {
		return fmt.Errorf("waiting for the operator's pods to go: %w", err)
	}

	var locks v1alpha1.DistributedLockList
	if err := kube.List(ctx, &locks); err != nil {
		return err
	}
	for i := range locks.Items {
		key := client.ObjectKeyFromObject(&locks.Items[i])
		err := retry.RetryOnConflict(retry.DefaultBackoff, func() error { return removeFinalizer(ctx, kube, key) })
		if client.IgnoreNotFound(err) != nil {
			return fmt.Errorf("the lock %s: %w", key, err)
		}
	}
	return nil
}

func mayRun(pod corev1.Pod) bool {
	return pod.Status.Phase != corev1.PodSucceeded && pod.Status.Phase != corev1.PodFailed
}

func removeFinalizer(ctx context.Context, kube client.Client, key client.ObjectKey) error {
	var lock v1alpha1.DistributedLock
	if err := kube.Get(ctx, key, &lock); err != nil {
		return err
	}
	patch := client.MergeFromWithOptions(lock.DeepCopy(), client.MergeFromWithOptimisticLock{})
	if !controllerutil.RemoveFinalizer(&lock, v1alpha1.Finalizer) {
		return nil
	}
	return kube.Patch(ctx, &lock, patch)
}
