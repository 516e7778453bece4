// Package hooks holds the one-off steps of installing and uninstalling, which
// the chart runs as hidden commands of the operator.
package hooks

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"

	"github.com/zklease/zklease/api/v1alpha1"
)

// Commands each take the operator's namespace.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		command("quorum-secret", "Make the password that the bundled ZooKeeper's members share", ensureQuorumSecret),
		command("uninstall", "Once the operator has gone, take its finalizer off every lock", uninstall),
	}
}

func command(name, short string, run func(context.Context, client.Client, string) error) *cobra.Command {
	return &cobra.Command{
		Use: name + " NAMESPACE", Short: short, Hidden: true, Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			kube, err := connect()
			if err != nil {
				return err
			}
			return run(cmd.Context(), kube, args[0])
		},
	}
}

func connect() (client.Client, error) {
	scheme := runtime.NewScheme()
	rest, err := config.GetConfig()
	if err := errors.Join(err, corev1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	return client.New(rest, client.Options{Scheme: scheme})
}
