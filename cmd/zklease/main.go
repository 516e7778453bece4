// Command zklease is the sidecar, and the client that scripts call it with.
package main

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/zklease/zklease/cmd/zklease/internal/cli"
	"github.com/zklease/zklease/cmd/zklease/internal/dev"
	"github.com/zklease/zklease/cmd/zklease/internal/podcmd"
	"github.com/zklease/zklease/internal/version"
)

func main() {
	root := &cobra.Command{
		Use:           "zklease",
		Short:         "Distributed locks for Kubernetes pods",
		Version:       version.Version,
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddCommand(cli.Commands()...)
	root.AddCommand(sidecarCommand(), dev.Command(), podcmd.Command())
	os.Exit(cli.Execute(root))
}
