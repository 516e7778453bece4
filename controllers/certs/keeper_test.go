package certs

import (
	"bytes"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

// installation is two replicas, stepped by hand on a clock of the test's.
type installation struct {
	*testing.T
	api      client.Client
	replicas []*Keeper
	now      time.Time
}

func install(t *testing.T, api client.Client) *installation {
	i := &installation{T: t, api: api, now: time.Now()}
	for range 2 {
		i.replicas = append(i.replicas, &Keeper{reader: api, writer: api, namespace: "default"})
	}
	if err := i.replicas[0].step(t.Context(), i.now); err == nil {
		t.Fatal("a step succeeded with no webhook to trust the certificate")
	}
	if _, err := i.replicas[0].GetCertificate(nil); err == nil {
		t.Fatal("a replica serves a certificate that nothing trusts")
	}
	testbed.Must(t, api.Delete(t.Context(), secret()))
	testbed.Must(t, api.Create(t.Context(), configuration()))

	var together errgroup.Group
	for _, replica := range i.replicas {
		together.Go(func() error { return replica.step(t.Context(), i.now) })
	}
	testbed.Must(t, together.Wait())
	i.mustBeTrusted()
	return i
}

func secret() *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: "default", Name: name}}
}

func configuration() *admissionv1.MutatingWebhookConfiguration {
	return &admissionv1.MutatingWebhookConfiguration{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Webhooks: []admissionv1.MutatingWebhook{{
			Name: "inject.zklease.dev", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNone),
			ClientConfig: admissionv1.WebhookClientConfig{Service: &admissionv1.ServiceReference{Namespace: "default", Name: name}},
		}},
	}
}

func (i *installation) bundle() []byte {
	found := configuration()
	testbed.Must(i, i.api.Get(i.Context(), client.ObjectKeyFromObject(found), found))
	return found.Webhooks[0].ClientConfig.CABundle
}

func (i *installation) served(replica int) []byte { return i.replicas[replica].serving.Load().chain }

func (i *installation) mustBeTrusted() {
	i.Helper()
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(i.bundle())
	for _, replica := range i.replicas {
		served, err := replica.GetCertificate(nil)
		testbed.Must(i, err)
		_, err = served.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: "zklease-webhook.default.svc"})
		testbed.Must(i, err)
	}
}

// round lets time pass and steps each replica. The API server must trust both throughout.
func (i *installation) round(pause time.Duration) {
	i.Helper()
	i.now = i.now.Add(pause)
	for _, replica := range i.replicas {
		testbed.Must(i, replica.step(i.Context(), i.now))
		i.mustBeTrusted()
	}
}

func (i *installation) mustRotate() {
	i.Helper()
	old := i.served(0)
	i.round(interval)
	if !bytes.Equal(i.served(0), old) {
		i.Error("the new certificate was served in the step that made it trusted")
	}
	i.round(interval)
	if bytes.Equal(i.served(0), old) || !bytes.Equal(i.served(0), i.served(1)) {
		i.Error("the replicas do not share a new certificate")
	}
	i.round(overlap)
	if !bytes.Equal(i.bundle(), i.served(0)) {
		i.Error("the old certificate is still trusted")
	}
}

// postdate signs the stored certificate again, as a replica whose clock was ahead would have.
func (i *installation) postdate(ahead time.Duration) {
	stored, pair := secret(), i.replicas[0].serving.Load().pair
	testbed.Must(i, i.api.Get(i.Context(), client.ObjectKeyFromObject(stored), stored))
	leaf := *pair.Leaf
	leaf.NotBefore, leaf.NotAfter = leaf.NotBefore.Add(ahead), leaf.NotAfter.Add(ahead)
	signed, err := x509.CreateCertificate(rand.Reader, &leaf, &leaf, leaf.PublicKey, pair.PrivateKey)
	testbed.Must(i, err)
	stored.Data[corev1.TLSCertKey] = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: signed})
	testbed.Must(i, i.api.Update(i.Context(), stored))
}

func TestKeeper(t *testing.T) {
	api := kube.NewAPIServer(t).Client
	for title, test := range map[string]func(*installation){
		"replicas that start together share a certificate and keep it": func(i *installation) {
			first := i.served(0)
			i.round(lifetime / 2)
			if !bytes.Equal(first, i.served(0)) || !bytes.Equal(first, i.served(1)) {
				i.Error("there has been a second certificate")
			}
		},
		"a deleted Secret is a rotation with no gap": func(i *installation) {
			testbed.Must(i, api.Delete(i.Context(), secret()))
			i.mustRotate()
		},
		"a damaged Secret is a rotation with no gap": func(i *installation) {
			testbed.Must(i, api.Patch(i.Context(), secret(), client.RawPatch("application/merge-patch+json", []byte(`{"data":{"tls.key":""}}`))))
			i.mustRotate()
		},
		"a certificate from a clock that was ahead is a rotation with no gap": func(i *installation) {
			i.postdate(24 * time.Hour)
			i.mustRotate()
		},
		"an ageing certificate is renewed": func(i *installation) {
			old := i.served(0)
			testbed.Must(i, i.replicas[0].step(i.Context(), i.now.Add(lifetime-renewBefore)))
			i.round(interval)
			i.round(interval)
			if bytes.Equal(i.served(1), old) {
				i.Error("the old certificate is still served")
			}
		},
		"a replaced webhook gets its bundle back": func(i *installation) {
			testbed.Must(i, api.Delete(i.Context(), configuration()))
			testbed.Must(i, api.Create(i.Context(), configuration()))
			i.round(interval)
		},
	} {
		t.Run(title, func(t *testing.T) {
			defer func() { testbed.Must(t, api.Delete(t.Context(), configuration())) }()
			test(install(t, api))
		})
	}
}
