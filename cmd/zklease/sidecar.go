package main

import (
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/zklease/zklease/internal/envflag"
	"github.com/zklease/zklease/sidecar"
)

func sidecarCommand() *cobra.Command {
	var config sidecar.Config
	command := &cobra.Command{
		Use:   "sidecar",
		Short: "Serve this pod's locks on localhost, from its own ZooKeeper session",
		Long:  "Serve this pod's locks on localhost, from its own ZooKeeper session.\nEach flag has a variable, such as ZKLEASE_SESSION_TIMEOUT, and the flag wins.",
		Args:  cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error {
			if err := envflag.Apply(command.Flags()); err != nil {
				return err
			}
			config.TuneRuntime()
			ctx, stop := signal.NotifyContext(command.Context(), os.Interrupt, syscall.SIGTERM)
			defer stop()
			return sidecar.Run(ctx, config, slog.New(slog.NewJSONHandler(os.Stderr, nil)))
		},
	}
	config.AddFlags(command.Flags())
	return command
}
