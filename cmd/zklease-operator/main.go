// Command zklease-operator publishes DistributedLocks in ZooKeeper, injects the
// sidecar, and frees what dead containers held.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"
	"sigs.k8s.io/controller-runtime/pkg/manager/signals"

	"github.com/zklease/zklease/controllers"
	"github.com/zklease/zklease/controllers/hooks"
	"github.com/zklease/zklease/internal/envflag"
	"github.com/zklease/zklease/internal/version"
)

func main() {
	var options options
	root := &cobra.Command{
		Use:           controllers.Name,
		Short:         "Publish DistributedLocks in ZooKeeper",
		Long:          "Publish DistributedLocks in ZooKeeper.\nEach flag has a variable, such as ZKLEASE_ZOOKEEPER, and the flag wins.",
		Version:       version.Version,
		Args:          cobra.NoArgs,
		SilenceUsage:  true,
		SilenceErrors: true,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := envflag.Apply(command.Flags()); err != nil {
				return err
			}
			return run(command.Context(), options)
		},
	}
	root.CompletionOptions.DisableDefaultCmd = true
	options.addFlags(root.Flags())
	root.AddCommand(hooks.Commands()...)
	if err := root.ExecuteContext(signals.SetupSignalHandler()); err != nil {
		fmt.Fprintln(os.Stderr, controllers.Name+":", err)
		os.Exit(1)
	}
}
