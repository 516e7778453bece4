package hooks

import (
	"slices"
	"testing"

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

	t.Run("uninstall leaves others' finalizers", func(t *testing.T) {
		lock := &v1alpha1.DistributedLock{ObjectMeta: metav1.ObjectMeta{
			Namespace: "kube-public", Name: "db", Finalizers: []string{v1alpha1.Finalizer, "example.com/backup"},
		}}
		testbed.Must(t, api.Create(ctx, lock))
		testbed.Must(t, uninstall(ctx, api))
		testbed.Must(t, api.Get(ctx, client.ObjectKeyFromObject(lock), lock))
		if !slices.Equal(lock.Finalizers, []string{"example.com/backup"}) {
			t.Errorf("finalizers: %v", lock.Finalizers)
		}
	})
}
