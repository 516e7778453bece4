package controllers

import (
	"context"
	"log/slog"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/zklease/zklease/internal/timing"
)

// heartbeat renews the operator's Lease when no election does, since that is how
// kubectl zklease tells a quiet lock from a stale status.
func heartbeat(kube client.Client, namespace string, log *slog.Logger) manager.RunnableFunc {
	const seconds = 6
	return func(ctx context.Context) error {
		for {
			lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: Name}}
			_, err := controllerutil.CreateOrUpdate(ctx, kube, lease, func() error {
				lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: new(Name), LeaseDurationSeconds: new(int32(seconds)), RenewTime: new(metav1.NowMicro())}
				return nil
			})
			if err != nil && ctx.Err() == nil {
				log.Warn("cannot renew the operator's Lease", "error", err)
			}
			if !timing.Pause(ctx, seconds*time.Second/3) {
				return nil
			}
		}
	}
}
