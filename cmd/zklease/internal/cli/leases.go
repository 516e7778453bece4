package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/zklease/zklease/sidecar/client"
)

func acquireCommand() *cobra.Command {
	r := request{detached: true}
	var ttl duration
	command := &cobra.Command{
		Use:   "acquire LOCK... [flags]",
		Short: "Take a lock, and print the id of its lease",
		Long: `Take a lock, and print the id of its lease. Nothing tells the holder if the lease is lost, so prefer run.

` + lockSyntax + `

Exits with 75 if the lock was busy, and 69 if it could not be asked for.`,
		Example: `  lease=$(zklease acquire db --wait 30s) || exit
  trap 'zklease release "$lease"' EXIT`,
	}
	r.addFlags(command)
	command.Flags().Var(&ttl, "ttl", "end the lease after this long, unless it is renewed")
	asJSON := addOutputFlag(command)
	return calling(command, func(sidecar *client.Client, args []string) error {
		if command.ArgsLenAtDash() > 0 {
			return usage("acquire runs no command: use zklease run LOCK -- COMMAND")
		}
		if err := r.parseLocks(args); err != nil {
			return err
		}
		if err := ttl.limit("ttl"); err != nil {
			return err
		}
		var grant client.Grant
		err := r.await(command.Context(), sidecar, func(options ...client.Option) (err error) {
			grant, err = sidecar.AcquireDetached(command.Context(), r.locks, ttl.Duration, options...)
			return err
		})
		if err != nil {
			return failed(err)
		}
		if *asJSON {
			return printJSON(grant)
		}
		_, err = fmt.Println(grant.ID)
		return err
	})
}

func releaseCommand() *cobra.Command {
	return leaseCommand("release", "Release a lease; exits with 76 if it had been lost", (*client.Client).Release)
}

func renewCommand() *cobra.Command {
	return leaseCommand("renew", "Restart a lease's --ttl; exits with 76 if it has been lost", (*client.Client).Renew)
}

func leaseCommand(name, short string, call func(*client.Client, context.Context, string) error) *cobra.Command {
	command := &cobra.Command{Use: name + " LEASE", Short: short, ValidArgsFunction: cobra.NoFileCompletions}
	return calling(command, func(sidecar *client.Client, args []string) error {
		if len(args) != 1 || args[0] == "" {
			return usage("give the id of one lease, as zklease acquire printed it: zklease status lists this pod's")
		}
		return failed(call(sidecar, command.Context(), args[0]))
	})
}

func addOutputFlag(command *cobra.Command) (asJSON *bool) {
	asJSON = new(bool)
	command.Flags().FuncP("output", "o", "text (the default) or `json`", func(format string) error {
		if *asJSON = format == "json"; !*asJSON && format != "text" {
			return errors.New("give text or json")
		}
		return nil
	})
	offer(command, "output", "text", "json")
	return asJSON
}

func printJSON(value any) error {
	encoder := json.NewEncoder(os.Stdout)
	encoder.SetIndent("", "  ")
	return encoder.Encode(value)
}
