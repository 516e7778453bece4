//go:build e2e

package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"errors"
	"os"
	"slices"
	"testing"

	"github.com/go-zookeeper/zk"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/keyutil"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/e2e/cluster"
	"github.com/zklease/zklease/test/testbed"
)

// testExistingEnsemble uses a ZooKeeper that wants mutual TLS, and a password to enter the chroot.
func testExistingEnsemble(t *testing.T) {
	system := kube.NewNamespace(t)
	host := "existing." + system.Name + ".svc"
	createTLSSecrets(t, system, host)
	system.Kubectl("create", "secret", "generic", "digest", "--from-literal", "credentials=team:password")
	system.Kubectl("apply", "--filename", "testdata/existing-zookeeper.yaml")

	admin := dial(t, system.Pod("existing").AwaitReady(), "team:password")
	_, err := admin.Create("/team", nil, 0, zk.DigestACL(zk.PermAll, "team", "password"))
	testbed.Must(t, err)

	installElsewhere(t, kube.Version, system,
		"--set", "externalZooKeeper.connect="+host+":2281/team",
		"--set", "externalZooKeeper.credentialsSecret=digest",
		"--set", "externalZooKeeper.tls.caSecret=server,externalZooKeeper.tls.clientSecret=client",
		"--set", "externalZooKeeper.allowedPaths={/curator}")
	api := mustWork(t, v1alpha1.DistributedLockSpec{Path: "/curator/db", Access: v1alpha1.AccessOpen})

	lease := api.MustAcquire(t, "db")
	if tickets, _, err := admin.Children("/team/curator/db"); err != nil || len(tickets) != 1 {
		t.Errorf("under the chroot, the lock has %v, %v", tickets, err)
	}
	api.MustRelease(t, lease.ID)
}

func createTLSSecrets(t *testing.T, system *cluster.Namespace, host string) {
	t.Helper()
	client, err := testbed.WriteCertificates(t.TempDir())
	testbed.Must(t, err)
	system.Kubectl("create", "secret", "tls", "client", "--cert", client.CertFile, "--key", client.KeyFile)

	clientCA, readErr := os.ReadFile(client.CAFile)
	chain, keyPEM, issueErr := cert.GenerateSelfSignedCertKey(host, nil, nil)
	key, parseErr := keyutil.ParsePrivateKeyPEM(keyPEM)
	pkcs8, err := x509.MarshalPKCS8PrivateKey(key) // ZooKeeper reads no other form.
	testbed.Must(t, errors.Join(readErr, issueErr, parseErr, err))
	testbed.Must(t, system.Create(&corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{Name: "server"},
		Data: map[string][]byte{
			"ca.crt":      chain,
			"server.pem":  slices.Concat(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: pkcs8}), chain),
			"clients.pem": clientCA,
		},
	}))
}
