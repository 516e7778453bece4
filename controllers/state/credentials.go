package state

import (
	"context"
	"os"

	corev1 "k8s.io/api/core/v1"

	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// +kubebuilder:rbac:groups="",resources=secrets,verbs=create
// +kubebuilder:rbac:groups="",resources=secrets,resourceNames=zklease-credentials,verbs=get;update

// The Secret that a namespace's sidecars mount, and its keys.
const (
	CredentialsSecret = "zklease-credentials"
	CredentialsKey    = "credentials"
)

// EnsureCredentials makes or corrects a namespace's Secret: its ZooKeeper
// credentials, and the TLS files that the operator connects with. It needs
// neither ZooKeeper nor leadership.
func (s *Store) EnsureCredentials(ctx context.Context, namespace string, zooKeeper zksession.Config) error {
	data := map[string][]byte{CredentialsKey: []byte(zkformat.NamespaceCredentials(s.Key, namespace) + "\n")}
	for key, file := range map[string]string{
		corev1.ServiceAccountRootCAKey: zooKeeper.TLSCAFile,
		corev1.TLSCertKey:              zooKeeper.TLSCertFile,
		corev1.TLSPrivateKeyKey:        zooKeeper.TLSKeyFile,
	} {
		if file == "" {
			continue
		}
		var err error
		if data[key], err = os.ReadFile(file); err != nil {
			return err
		}
	}
	return s.write(ctx, namespace, CredentialsSecret, func(secret *corev1.Secret) error {
		secret.Data = data
		return nil
	})
}
