package certs

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// +kubebuilder:rbac:groups=admissionregistration.k8s.io,resources=mutatingwebhookconfigurations,resourceNames=zklease-webhook,verbs=get;patch

// trust puts chain in the webhook's caBundle: alone, or beside what is there.
func (k *Keeper) trust(ctx context.Context, chain []byte, alone bool) error {
	err := retry.RetryOnConflict(retry.DefaultRetry, func() error {
		var found admissionv1.MutatingWebhookConfiguration
		if err := k.reader.Get(ctx, client.ObjectKey{Name: name}, &found); err != nil {
			return err
		}
		wanted := found.DeepCopy()
		for i := range wanted.Webhooks {
			bundle := &wanted.Webhooks[i].ClientConfig.CABundle
			if alone {
				*bundle = chain
			} else if !bytes.Contains(*bundle, chain) {
				*bundle = slices.Concat(chain, *bundle)
			}
		}
		if equality.Semantic.DeepEqual(wanted, &found) {
			return nil
		}
		return k.writer.Patch(ctx, wanted, client.StrategicMergeFrom(&found, client.MergeFromWithOptimisticLock{}))
	})
	if err != nil {
		return fmt.Errorf("the MutatingWebhookConfiguration %s: %w", name, err)
	}
	return nil
}
