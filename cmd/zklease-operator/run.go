package main

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"os"

	"github.com/go-logr/logr"
	"github.com/spf13/pflag"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	clientgoscheme "k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/healthz"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers"
	"github.com/zklease/zklease/controllers/injector"
	"github.com/zklease/zklease/controllers/state"
	"github.com/zklease/zklease/internal/version"
)

type options struct {
	operator                                controllers.Config
	injection                               injector.Config
	kubeconfig, metricsListen, healthListen string
}

func (o *options) addFlags(flags *pflag.FlagSet) {
	o.operator.AddFlags(flags)
	o.injection.AddFlags(flags)
	flags.StringVar(&o.kubeconfig, "kubeconfig", "", "kubeconfig file (default: as kubectl finds it, or the pod's service account)")
	flags.StringVar(&o.metricsListen, "metrics-listen", "", "address of /metrics (default off)")
	flags.StringVar(&o.healthListen, "health-listen", "", "address of /healthz and /readyz (default off)")
}

func run(ctx context.Context, o options) error {
	if err := o.operator.Validate(); err != nil {
		return err
	}
	log := slog.New(slog.NewJSONHandler(os.Stderr, nil))
	// The libraries narrate every step that they take, so only their errors are shown.
	quiet := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
	ctrllog.SetLogger(quiet)
	klog.SetLogger(quiet)

	mgr, err := newManager(o)
	if err != nil {
		return err
	}
	secrets, err := state.Load(ctx, mgr.GetClient(), o.operator.Namespace)
	if err != nil {
		return err
	}
	if err := errors.Join(
		controllers.Setup(ctx, mgr, o.operator, secrets, log),
		injector.Setup(mgr, o.injection, injector.Operator{
			Namespace: o.operator.Namespace,
			ZooKeeper: o.operator.ZooKeeper,
			EnsureCredentials: func(ctx context.Context, namespace string) error {
				return secrets.EnsureCredentials(ctx, namespace, o.operator.ZooKeeper)
			},
		}),
		// Neither depends on ZooKeeper: pods must be admitted while it is down.
		mgr.AddHealthzCheck("ping", healthz.Ping),
		mgr.AddReadyzCheck("ping", healthz.Ping),
	); err != nil {
		return err
	}
	log.Info("started", "version", version.Version)
	return mgr.Start(ctx)
}

func newManager(o options) (manager.Manager, error) {
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = o.kubeconfig
	config, err := clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, nil).ClientConfig()
	if err != nil {
		return nil, err
	}
	// The API server's own fairness does the limiting.
	config.QPS = -1
	scheme := runtime.NewScheme()
	if err := errors.Join(clientgoscheme.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return manager.New(config, manager.Options{
		Scheme: scheme,
		Cache: cache.Options{
			DefaultTransform: cache.TransformStripManagedFields(),
			ByObject:         map[client.Object]cache.ByObject{&corev1.Pod{}: {Label: labels.SelectorFromSet(labels.Set{injector.Label: "true"})}},
		},
		Client:                        client.Options{Cache: &client.CacheOptions{DisableFor: []client.Object{&corev1.Secret{}, &coordinationv1.Lease{}}}},
		Metrics:                       metricsserver.Options{BindAddress: cmp.Or(o.metricsListen, "0")},
		HealthProbeBindAddress:        o.healthListen,
		LeaderElection:                o.operator.LeaderElect,
		LeaderElectionID:              controllers.Name,
		LeaderElectionNamespace:       o.operator.Namespace,
		LeaderElectionReleaseOnCancel: true,
	})
}
