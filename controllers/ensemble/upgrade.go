package ensemble

import (
	"context"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// HoldRoll keeps Kubernetes from restarting the members when their StatefulSet next changes.
func HoldRoll(ctx context.Context, kube client.Client, namespace string) error {
	const manager = "zklease-hold-roll"
	set := &appsv1.StatefulSet{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: statefulSetName}}
	patch := client.RawPatch(types.MergePatchType, []byte(`{"spec":{"updateStrategy":{"type":"OnDelete","rollingUpdate":null}}}`))
	if err := kube.Patch(ctx, set, patch, client.FieldOwner(manager)); err != nil {
		return client.IgnoreNotFound(err)
	}
	// A field that someone else owns too would outlast a rollback, to an operator that restarts no member.
	before := set.DeepCopy()
	set.ManagedFields = slices.DeleteFunc(set.ManagedFields, func(entry metav1.ManagedFieldsEntry) bool { return entry.Manager == manager })
	return kube.Patch(ctx, set, client.MergeFrom(before))
}

// AwaitRoll returns once every member is up to date and ready.
func AwaitRoll(ctx context.Context, kube client.Client, namespace string) error {
	return wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		var set appsv1.StatefulSet
		if err := kube.Get(ctx, client.ObjectKey{Namespace: namespace, Name: statefulSetName}, &set); err != nil {
			return false, err
		}
		status, want := set.Status, *set.Spec.Replicas
		return status.ObservedGeneration == set.Generation && status.UpdatedReplicas == want && status.ReadyReplicas == want, nil
	})
}
