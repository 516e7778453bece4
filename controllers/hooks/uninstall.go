package hooks

import (
	"context"
	"fmt"

	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/zklease/zklease/api/v1alpha1"
)

// uninstall need not wait for the operator's pods, one of which may be on a lost node:
// their rights have been deleted by now, so they cannot put the finalizer back.
func uninstall(ctx context.Context, kube client.Client) error {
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
