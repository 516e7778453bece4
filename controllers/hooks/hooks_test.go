package hooks

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

func TestHooks(t *testing.T) {
	api := kube.NewAPIServer(t).Client
	ctx := t.Context()

	t.Run("the quorum password is random and then stays", func(t *testing.T) {
		password := func(namespace string) string {
			testbed.Must(t, ensureQuorumSecret(ctx, api, namespace))
			var secret corev1.Secret
			testbed.Must(t, api.Get(ctx, client.ObjectKey{Namespace: namespace, Name: "zklease-quorum"}, &secret))
			return string(secret.Data["jaas.conf"])
		}
		if first := password("default"); first != password("default") || first == password("kube-public") {
			t.Error("want the same password at each start, and another for each installation")
		}
	})

	t.Run("uninstall waits for the operator and leaves others' finalizers", func(t *testing.T) {
		operator := &corev1.Pod{
			ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "operator", Labels: operatorPods},
			Spec:       corev1.PodSpec{Containers: []corev1.Container{{Name: "operator", Image: "zklease"}}},
		}
		lock := &v1alpha1.DistributedLock{ObjectMeta: metav1.ObjectMeta{
			Namespace: "kube-public", Name: "db", Finalizers: []string{v1alpha1.Finalizer, "example.com/backup"},
		}}
		testbed.Must(t, errors.Join(api.Create(ctx, operator), api.Create(ctx, lock)))

		brief, cancel := context.WithTimeout(ctx, time.Second)
		defer cancel()
		if err := uninstall(brief, api, "default"); !errors.Is(err, context.DeadlineExceeded) {
			t.Fatalf("with the operator running: %v", err)
		}

		testbed.Must(t, api.Delete(ctx, operator))
		testbed.Must(t, uninstall(ctx, api, "default"))
		testbed.Must(t, api.Get(ctx, client.ObjectKeyFromObject(lock), lock))
		if !slices.Equal(lock.Finalizers, []string{"example.com/backup"}) {
			t.Errorf("finalizers: %v", lock.Finalizers)
		}
	})
}
