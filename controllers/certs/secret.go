package certs

import (
	"context"
	"crypto/tls"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/cert"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups="",namespace=zklease-system,resources=secrets,verbs=create
// +kubebuilder:rbac:groups="",namespace=zklease-system,resources=secrets,resourceNames=zklease-webhook,verbs=get;update

const (
	lifetime    = 365 * 24 * time.Hour
	renewBefore = lifetime / 3
)

type certificate struct {
	// chain is the PEM of the certificate and of the authority made to sign it, whose key is not kept.
	chain []byte
	pair  tls.Certificate
}

// stored returns the certificate in the Secret, and first issues one if that has none fit to serve.
func (k *Keeper) stored(ctx context.Context, now time.Time) (*certificate, error) {
	var stored *certificate
	lostRace := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	err := retry.OnError(retry.DefaultRetry, lostRace, func() (err error) {
		secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: k.namespace, Name: name}, Type: corev1.SecretTypeTLS}
		if err := k.reader.Get(ctx, client.ObjectKeyFromObject(secret), secret); client.IgnoreNotFound(err) != nil {
			return err
		}
		if stored, err = parse(secret); err == nil && k.fit(stored, now) {
			return nil
		}
		if err := k.issue(ctx, secret); err != nil {
			return err
		}
		stored, err = parse(secret)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the Secret %s/%s: %w", k.namespace, name, err)
	}
	return stored, nil
}

func parse(secret *corev1.Secret) (*certificate, error) {
	chain := secret.Data[corev1.TLSCertKey]
	pair, err := tls.X509KeyPair(chain, secret.Data[corev1.TLSPrivateKeyKey])
	return &certificate{chain: chain, pair: pair}, err
}

func (k *Keeper) host() string { return name + "." + k.namespace + ".svc" }

// fit looks at both ends, since a clock that was ahead issues a certificate that is not valid yet.
func (k *Keeper) fit(c *certificate, now time.Time) bool {
	return now.After(c.pair.Leaf.NotBefore) && c.pair.Leaf.NotAfter.Sub(now) > renewBefore && c.pair.Leaf.VerifyHostname(k.host()) == nil
}

func (k *Keeper) issue(ctx context.Context, secret *corev1.Secret) error {
	chain, key, err := cert.GenerateSelfSignedCertKeyWithOptions(cert.SelfSignedCertKeyOptions{Host: k.host(), MaxAge: lifetime})
	if err != nil {
		return err
	}
	secret.Data = map[string][]byte{corev1.TLSCertKey: chain, corev1.TLSPrivateKeyKey: key}
	if secret.ResourceVersion == "" {
		return k.writer.Create(ctx, secret)
	}
	return k.writer.Update(ctx, secret)
}
