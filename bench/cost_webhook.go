package main

import (
	"context"
	"errors"
	"fmt"
	"slices"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/controllers/injector"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

// webhook times the creation of pods, so the API server's call to the webhook is in it.
func webhook(r *rig) (figures []figure, err error) {
	ctx := context.Background()
	for _, object := range webhookOnLoopback() {
		if err := r.Client.Create(ctx, object); err != nil {
			return nil, err
		}
	}
	usual := r.Operator.Command
	restart := func(command []string) error {
		r.Operator.Stop()
		r.Operator.Command = command
		return r.Operator.Start()
	}
	defer func() { err = errors.Join(err, restart(usual)) }()
	if err := restart(slices.Concat(usual, []string{"--sidecar-image", "zklease"})); err != nil {
		return nil, err
	}

	create := func(containers int, labels map[string]string) error {
		pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: metav1.NamespaceDefault, GenerateName: "app-", Labels: labels}}
		for i := range containers {
			pod.Spec.Containers = append(pod.Spec.Containers, corev1.Container{Name: fmt.Sprint("app-", i), Image: "app"})
		}
		err := r.Client.Create(ctx, pod)
		if err == nil && len(pod.Spec.InitContainers) != len(labels) {
			return fmt.Errorf("a pod with the labels %v got %d sidecars", labels, len(pod.Spec.InitContainers))
		}
		return err
	}
	labelled := map[string]string{injector.Label: "true"}
	if err := testbed.Poll(func() error { return create(1, labelled) }); err != nil {
		return nil, err
	}
	injected, injectedErr := sized("create a pod of %d containers through the webhook", 2, 31, func(size int) (func() error, error) {
		return func() error { return create(size, labelled) }, nil
	})
	bare, bareErr := sized("create one of %d without it", 2, 31, func(size int) (func() error, error) {
		return func() error { return create(size, nil) }, nil
	})
	return slices.Concat(injected, bare), errors.Join(injectedErr, bareErr)
}

// webhookOnLoopback is the chart's Service and webhook, for an operator that runs outside any pod.
func webhookOnLoopback() []client.Object {
	const name = "zklease-webhook"
	return []client.Object{
		&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: kube.OperatorNamespace, Name: name},
			Spec:       corev1.ServiceSpec{Type: corev1.ServiceTypeExternalName, ExternalName: "localhost"},
		},
		&admissionv1.MutatingWebhookConfiguration{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Webhooks: []admissionv1.MutatingWebhook{{
				Name: "inject.zklease.dev", AdmissionReviewVersions: []string{"v1"}, SideEffects: new(admissionv1.SideEffectClassNoneOnDryRun),
				ClientConfig: admissionv1.WebhookClientConfig{
					Service: &admissionv1.ServiceReference{Namespace: kube.OperatorNamespace, Name: name, Path: new("/inject"), Port: new(int32(9443))},
				},
				Rules: []admissionv1.RuleWithOperations{{
					Operations: []admissionv1.OperationType{admissionv1.Create},
					Rule:       admissionv1.Rule{APIGroups: []string{""}, APIVersions: []string{"v1"}, Resources: []string{"pods"}},
				}},
				ObjectSelector: &metav1.LabelSelector{MatchLabels: map[string]string{injector.Label: "true"}},
			}},
		},
	}
}
