package locks

import (
	"errors"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

func TestACacheThatIsBehindDoesNotOpenADeletedLockAgain(t *testing.T) {
	server := kube.NewAPIServer(t)
	cached := &v1alpha1.DistributedLock{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: "db", Finalizers: []string{v1alpha1.Finalizer}}}
	testbed.Must(t, server.Client.Create(t.Context(), cached))
	p := &pass{Reconciler: &Reconciler{Live: server.Client}, resource: cached, want: definitionOf(cached, 0)}
	p.ref, p.Published = p.want.Ref, definitionOf(cached, 0)
	p.Closed = true
	// So far it has only been refused, and may open.
	testbed.Must(t, p.confirmCache(t.Context()))

	testbed.Must(t, server.Client.Delete(t.Context(), cached.DeepCopy()))
	if err := p.confirmCache(t.Context()); !errors.Is(err, errCacheBehind) {
		t.Fatalf("got %v", err)
	}
}
