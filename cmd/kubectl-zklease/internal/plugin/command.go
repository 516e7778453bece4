// Package plugin is kubectl zklease. It talks to the API server alone, with the user's own rights.
package plugin

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/go-logr/logr"
	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/version"
)

// Command returns the plugin's root command.
func Command() *cobra.Command {
	ctrllog.SetLogger(logr.Discard())
	root := &cobra.Command{
		Use:           "kubectl-zklease",
		Annotations:   map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl zklease"},
		Short:         "See who holds a DistributedLock, and take it from them",
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.CompletionOptions.DisableDefaultCmd = true
	flags := genericclioptions.NewConfigFlags(true)
	flags.AddFlags(root.PersistentFlags())
	root.AddCommand(statusCommand(flags), releaseCommand(flags))
	return root
}

// cluster is the API server and namespace that kubectl's flags choose.
type cluster struct {
	client.WithWatch
	namespace string
}

func connect(flags *genericclioptions.ConfigFlags) (c cluster, err error) {
	if c.namespace, _, err = flags.ToRawKubeConfigLoader().Namespace(); err != nil {
		return c, err
	}
	config, err := flags.ToRESTConfig()
	if err != nil {
		return c, err
	}
	config.QPS = -1
	scheme := runtime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme), authenticationv1.AddToScheme(scheme)); err != nil {
		return c, err
	}
	c.WithWatch, err = client.NewWithWatch(config, client.Options{Scheme: scheme})
	return c, err
}

func (c cluster) lock(ctx context.Context, name string) (*v1alpha1.DistributedLock, error) {
	var lock v1alpha1.DistributedLock
	err := c.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: name}, &lock)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("namespace %s has no lock %q: see them all with kubectl zklease status -A", c.namespace, name)
	}
	return &lock, explain(err)
}

func explain(err error) error {
	if meta.IsNoMatchError(err) {
		return errors.New("zklease is not installed in this cluster: check the context")
	}
	return err
}

// bareName takes a name also as kubectl prints it, after its kind and a slash.
func bareName(arg string, kinds ...string) string {
	arg = strings.TrimSpace(arg)
	prefix, name, found := strings.Cut(arg, "/")
	prefix, _, _ = strings.Cut(strings.ToLower(prefix), ".")
	for _, kind := range kinds {
		if found && strings.TrimSuffix(prefix, "s") == kind {
			return name
		}
	}
	return arg
}

func lockName(arg string) string { return bareName(arg, "dlock", "distributedlock") }
