// Command zklease is the sidecar, and the client that scripts call it with.
package main

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/zklease/zklease/internal/podcmd"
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
	root.AddCommand(sidecarCommand())
	root.AddCommand(podcmd.Command())
	if err := root.Execute(); err != nil {
		fmt.Fprintln(os.Stderr, "zklease:", err)
		os.Exit(1)
	}
}
