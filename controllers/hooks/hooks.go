// Package hooks holds the one-off steps of installing, upgrading and uninstalling, which
// the chart runs as hidden commands of the operator.
package hooks

import (
	"context"
	"errors"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/config"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/ensemble"
)

// Commands returns a command for each step.
func Commands() []*cobra.Command {
	return []*cobra.Command{
		inNamespace("quorum-secret", "Make the password that the bundled ZooKeeper's members share", ensureQuorumSecret),
		inNamespace("hold-roll", "Leave the restarts of the bundled ZooKeeper's members to the operator", ensemble.HoldRoll),
		inNamespace("await-roll", "Wait until the bundled ZooKeeper's members are up to date and ready", ensemble.AwaitRoll),
		command("uninstall", "Once the operator has gone, take its finalizer off every lock", cobra.NoArgs,
			func(ctx context.Context, kube client.Client, _ []string) error { return uninstall(ctx, kube) }),
	}
}

func inNamespace(name, short string, step func(context.Context, client.Client, string) error) *cobra.Command {
	return command(name+" NAMESPACE", short, cobra.ExactArgs(1),
		func(ctx context.Context, kube client.Client, args []string) error { return step(ctx, kube, args[0]) })
}

func command(use, short string, args cobra.PositionalArgs, step func(context.Context, client.Client, []string) error) *cobra.Command {
	return &cobra.Command{Use: use, Short: short, Hidden: true, Args: args, RunE: func(cmd *cobra.Command, args []string) error {
		scheme := runtime.NewScheme()
		rest, err := config.GetConfig()
		if err := errors.Join(err, corev1.AddToScheme(scheme), appsv1.AddToScheme(scheme), v1alpha1.AddToScheme(scheme)); err != nil {
			return err
		}
		kube, err := client.New(rest, client.Options{Scheme: scheme})
		if err != nil {
			return err
		}
		return step(cmd.Context(), kube, args)
	}}
}
