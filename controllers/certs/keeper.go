// Package certs keeps the webhook's certificate: it issues and renews it, has the
// API server trust it, and serves it.
//
// Every replica takes the same idempotent steps, so none waits for a leader. A new
// certificate is trusted before any replica serves it, and the old one stays trusted
// until long after the last has stopped.
package certs

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"sync/atomic"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/zklease/zklease/internal/timing"
)

const (
	// name is that of the Secret, of the Service and of the MutatingWebhookConfiguration.
	name = "zklease-webhook"

	interval = 5 * time.Second
	// settle is the time that API servers get to notice a new caBundle.
	settle = 2 * time.Second
	// overlap is the time that other replicas get to take up a new certificate.
	overlap = 10 * time.Minute
)

// Keeper is one replica's share of the work.
type Keeper struct {
	reader    client.Reader
	writer    client.Writer
	namespace string

	serving atomic.Pointer[certificate]
	// latest is the stored certificate, known to be trusted since trustedAt.
	latest    []byte
	trustedAt time.Time
}

// Setup has the manager run a Keeper for the webhook in namespace.
func Setup(mgr manager.Manager, namespace string) (*Keeper, error) {
	keeper := &Keeper{reader: mgr.GetAPIReader(), writer: mgr.GetClient(), namespace: namespace}
	return keeper, mgr.Add(keeper)
}

// GetCertificate is for tls.Config.
func (k *Keeper) GetCertificate(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	serving := k.serving.Load()
	if serving == nil {
		return nil, errors.New("the webhook has no trusted certificate yet")
	}
	return &serving.pair, nil
}

// NeedLeaderElection implements manager.LeaderElectionRunnable.
func (*Keeper) NeedLeaderElection() bool { return false }

// Start implements manager.Runnable.
func (k *Keeper) Start(ctx context.Context) error {
	for {
		pause := interval
		if err := k.step(ctx, time.Now()); err != nil && ctx.Err() == nil {
			log.FromContext(ctx).Error(err, "cannot keep the webhook's certificate; trying again")
			pause = time.Second
		}
		if !timing.Pause(ctx, pause) {
			return nil
		}
	}
}

func (k *Keeper) step(ctx context.Context, now time.Time) error {
	ctx, cancel := context.WithTimeout(ctx, 2*interval)
	defer cancel()

	stored, err := k.stored(ctx, now)
	if err != nil {
		return err
	}
	known := bytes.Equal(stored.chain, k.latest)
	if err := k.trust(ctx, stored.chain, known && now.Sub(k.trustedAt) >= overlap); err != nil {
		return err
	}
	if !known {
		k.latest, k.trustedAt = stored.chain, now
	}
	if k.serving.Load() == nil || now.Sub(k.trustedAt) >= settle {
		k.serving.Store(stored)
	}
	return nil
}
