package injector

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/webhook"
	"sigs.k8s.io/controller-runtime/pkg/webhook/admission"

	"github.com/zklease/zklease/controllers/certs"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// Operator is what the injector needs of the operator that runs it.
type Operator struct {
	Namespace string
	ZooKeeper zksession.Config
	// EnsureCredentials makes the Secret that a namespace's sidecars mount. Every replica calls it.
	EnsureCredentials func(ctx context.Context, namespace string) error
}

// Setup serves the webhook on every replica, and reports pods that it missed.
// Without an image it does nothing.
func Setup(mgr manager.Manager, config Config, operator Operator) error {
	if config.Image == "" {
		return nil
	}
	keeper, err := certs.Setup(mgr, operator.Namespace)
	if err != nil {
		return err
	}
	server := webhook.NewServer(webhook.Options{
		TLSOpts: []func(*tls.Config){func(c *tls.Config) { c.GetCertificate = keeper.GetCertificate }},
	})
	server.Register("/inject", &admission.Webhook{
		Handler: &handler{config: config, operator: operator, decoder: admission.NewDecoder(mgr.GetScheme())},
	})
	return errors.Join(
		mgr.Add(server),
		mgr.AddReadyzCheck("webhook", func(request *http.Request) error {
			// The server would log the check's handshake as a failure.
			if _, err := keeper.GetCertificate(nil); err != nil {
				return err
			}
			return server.StartedChecker()(request)
		}),
		reportMissed(mgr),
	)
}

type handler struct {
	config   Config
	operator Operator
	decoder  admission.Decoder
}

func (h *handler) Handle(ctx context.Context, request admission.Request) admission.Response {
	var pod corev1.Pod
	if err := h.decoder.Decode(request, &pod); err != nil {
		return admission.Errored(http.StatusBadRequest, err)
	}
	changes, err := inject(&pod, h.config, h.operator.ZooKeeper)
	if err != nil {
		return admission.Denied(err.Error())
	}
	if dryRun := request.DryRun != nil && *request.DryRun; !dryRun {
		if err := h.operator.EnsureCredentials(ctx, request.Namespace); err != nil {
			return admission.Errored(http.StatusInternalServerError, fmt.Errorf("the sidecar's credentials cannot be stored: %w", err))
		}
	}
	return admission.Patched("", changes...)
}
