package hooks

import (
	"context"
	"crypto/rand"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups="",namespace=zklease-system,resources=secrets,verbs=create

const jaas = `QuorumServer {
  org.apache.zookeeper.server.auth.DigestLoginModule required user_member=%[1]q;
};
QuorumLearner {
  org.apache.zookeeper.server.auth.DigestLoginModule required username="member" password=%[1]q;
};
`

// ensureQuorumSecret runs in the cluster because the chart must render the same every time.
func ensureQuorumSecret(ctx context.Context, kube client.Client, namespace string) error {
	return client.IgnoreAlreadyExists(kube.Create(ctx, &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: "zklease-quorum"},
		StringData: map[string]string{"jaas.conf": fmt.Sprintf(jaas, rand.Text())},
	}))
}
