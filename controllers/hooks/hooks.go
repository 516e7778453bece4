// Package hooks holds the one-off steps of installing and uninstalling, which
// the chart runs as hidden commands of the operator.
package hooks

import (
	"errors"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"

	"github.com/zklease/zklease/api/v1alpha1"
)

// Commands returns a command for each step.
func Commands() []*cobra.Command {
	return []*cobra.Command{{
		Use: "quorum-secret NAMESPACE", Short: "Make the password that the bundled ZooKeeper's members share", Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			kube, err := connect()
			if err != nil {
				return err
			}
			return ensureQuorumSecret(cmd.Context(), kube, args[0])
		},
	}, {
		Use: "uninstall", Short: "Once the operator has gone, take its finalizer off every lock", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			kube, err := connect()
			if err != nil {
				return err
			}
			return uninstall(cmd.Context(), kube)
		},
	}}
}

func connect() (client.Client, error) {
	scheme := runtime.NewScheme()
	rest, err := config.GetConfig()
	if err := errors.Join(err, corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return client.New(rest, client.Options{Scheme: scheme})
}
