// Package cli holds the client commands of `zklease`.
package cli

import (
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/zklease/zklease/internal/version"
	"github.com/zklease/zklease/sidecar/client"
)

// Commands returns run, acquire, renew, release, status and version.
func Commands() []*cobra.Command {
	return []*cobra.Command{runCommand(), acquireCommand(), renewCommand(), releaseCommand(), statusCommand(), {
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		Run: func(*cobra.Command, []string) {
			fmt.Printf("zklease version %s %s/%s\n", version.Version, runtime.GOOS, runtime.GOARCH)
		},
	}}
}

// Exit codes, from sysexits.h and from what shells and timeout(1) use.
const (
	exitFailure       = 1
	exitUsage         = 64
	exitUnavailable   = 69
	exitBusy          = 75
	exitLost          = 76
	exitHeldTooLong   = 124
	exitNotExecutable = 126
	exitNotFound      = 127
)

// exitError ends the program with a code of its own, and silently if it has no cause.
type exitError struct {
	code  int
	cause error
}

func (e *exitError) Error() string { return fmt.Sprint(e.cause) }

func usage(format string, args ...any) error {
	return &exitError{exitUsage, fmt.Errorf(format, args...)}
}

// failed gives the exit code for the outcome of a call to the sidecar.
func failed(err error) error {
	code := exitUnavailable
	switch {
	case err == nil:
		return nil
	case errors.Is(err, client.ErrBusy):
		code = exitBusy
	case errors.Is(err, client.ErrLost):
		code = exitLost
	case errors.Is(err, client.ErrUnknownLease):
		code = exitFailure
	case errors.Is(err, client.ErrNoAnswer):
		err = fmt.Errorf(`%w. Run this in a pod with the label zklease.dev/inject: "true", or set ZKLEASE_URL`, err)
	}
	return &exitError{code, err}
}

// Execute runs the command that the arguments name, prints its error, and returns the program's exit code.
func Execute(root *cobra.Command) int {
	// Cobra's errors have no type, but all of them come before this hook.
	understood := false
	root.PersistentPreRun = func(*cobra.Command, []string) { understood = true }
	command, err := root.ExecuteC()
	if err == nil && !command.Runnable() {
		// A group of commands answers an unknown one with its help, and no error.
		err = cobra.NoArgs(command, command.Flags().Args())
	}
	if err == nil {
		return 0
	}
	if !understood && !errors.Is(err, errMissingDash) {
		err = usage("%s: see %s --help", strings.TrimSpace(err.Error()), command.CommandPath())
	}
	exit, ok := errors.AsType[*exitError](err)
	if !ok {
		exit = &exitError{exitFailure, err}
	}
	if exit.cause != nil {
		say("%v", exit.cause)
	}
	return exit.code
}

func say(format string, args ...any) { fmt.Fprintf(os.Stderr, "zklease: "+format+"\n", args...) }

// calling makes a command call the sidecar.
func calling(command *cobra.Command, run func(sidecar *client.Client, args []string) error) *cobra.Command {
	address := command.Flags().String("url", "", "the sidecar's address (default $ZKLEASE_URL, or "+client.DefaultURL+")")
	command.DisableFlagsInUseLine = true
	command.RunE = func(_ *cobra.Command, args []string) error {
		sidecar, err := client.New(*address)
		if err != nil {
			return usage("%w", err)
		}
		return run(sidecar, args)
	}
	return command
}

// completeLocks offers the declared locks, until the command that run is given begins.
func completeLocks(command *cobra.Command, _ []string, _ string) ([]cobra.Completion, cobra.ShellCompDirective) {
	sidecar, err := client.New(command.Flag("url").Value.String())
	if err != nil {
		return nil, cobra.ShellCompDirectiveError
	}
	// Cobra parses a -- of its own first, so only the raw arguments tell.
	if slices.Contains(os.Args[:len(os.Args)-1], "--") {
		return nil, cobra.ShellCompDirectiveDefault
	}
	// Without a sidecar there is nothing to offer.
	locks, _ := sidecar.Locks(command.Context())
	var names []cobra.Completion
	for _, lock := range locks {
		names = append(names, cobra.CompletionWithDesc(lock.Name, lock.Type))
	}
	return names, cobra.ShellCompDirectiveNoFileComp
}
