package cli

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http/httptrace"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/zklease/zklease/cmd/zklease/internal/proctree"
	"github.com/zklease/zklease/sidecar/client"
)

const (
	onLostTerminate = "terminate"
	onLostContinue  = "continue"
)

type runner struct {
	request
	skipIfBusy         bool
	maxHold, killAfter duration
	onLost             string

	// program is the path of command[0].
	program string
	command []string
}

func runCommand() *cobra.Command {
	r := runner{killAfter: duration{10 * time.Second, true}}
	command := &cobra.Command{
		Use:   "run LOCK... [flags] -- COMMAND [ARG...]",
		Short: "Run a command while holding a lock",
		Long: `Run a command while holding a lock. The command gets ZKLEASE_TOKEN and ZKLEASE_LEASE.
It and all that it starts are ended before anyone else can be granted the lock.

` + lockSyntax + `

Exits as the command does, or with 75 if the lock was busy, 76 if it was lost,
69 if it could not be asked for, and 124 at --max-hold.`,
		Example: `  zklease run migrations -- ./migrate up
  zklease run report --skip-if-busy --max-hold 50m -- ./report.sh
  zklease run accounts:key=7 accounts:key=9 --wait 30s -- ./transfer 7 9`,
	}
	r.addFlags(command)
	flags := command.Flags()
	flags.BoolVar(&r.skipIfBusy, "skip-if-busy", false, "try once, or for --wait, and exit 0 if the lock is busy")
	flags.Var(&r.maxHold, "max-hold", "end the command when it has held the lock this long")
	flags.Var(&r.killAfter, "kill-after", "the time from SIGTERM to SIGKILL, unless the lease runs out sooner")
	flags.StringVar(&r.onLost, "on-lost", onLostTerminate, "if the lease is lost, `terminate` the command, or let it continue unprotected")
	offer(command, "on-lost", onLostTerminate, onLostContinue)
	calling(command, func(sidecar *client.Client, args []string) error {
		if err := r.parse(args, command.ArgsLenAtDash()); err != nil {
			return err
		}
		if proctree.IsKeeper() {
			return r.keep(sidecar)
		}
		code, err := proctree.Front()
		if err != nil {
			code = exitUnavailable
		}
		return &exitError{code, err}
	})
	catchMissingDash(command)
	return command
}

var errMissingDash = usage("put -- between the lock and the command: zklease run LOCK -- COMMAND")

// catchMissingDash explains the command's own flags being taken for run's. Otherwise
// `run db psql -h host` would print the help and exit with 0, and its Job would succeed.
func catchMissingDash(command *cobra.Command) {
	// With no shorthand here, -h arrives below as pflag.ErrHelp.
	command.Flags().Bool("help", false, "help for run")
	otherwise := command.FlagErrorFunc()
	command.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		switch {
		case command.Flags().NArg() > 1 && !slices.Contains(os.Args, "--"):
			return errMissingDash
		case errors.Is(err, pflag.ErrHelp):
			return err
		}
		return otherwise(command, err)
	})
}

func (r *runner) parse(args []string, dash int) (err error) {
	if dash < 0 || dash == len(args) {
		return errMissingDash
	}
	if r.onLost = strings.ToLower(strings.TrimSpace(r.onLost)); r.onLost != onLostTerminate && r.onLost != onLostContinue {
		return usage("--on-lost is %q: give %s or %s", r.onLost, onLostTerminate, onLostContinue)
	}
	if err := r.maxHold.limit("max-hold"); err != nil {
		return err
	}
	if err := r.parseLocks(args[:dash]); err != nil {
		return err
	}
	r.command, r.wait.given = args[dash:], r.wait.given || r.skipIfBusy
	if r.owner == "" {
		// Not its arguments, which can hold secrets.
		r.owner = strings.ToValidUTF8(filepath.Base(r.command[0]), "")
	}
	if r.program, err = exec.LookPath(r.command[0]); err != nil {
		return cannotStart(err)
	}
	return nil
}

func cannotStart(err error) error {
	switch {
	case errors.Is(err, exec.ErrNotFound), errors.Is(err, fs.ErrNotExist):
		return &exitError{exitNotFound, err}
	case errors.Is(err, syscall.ENOEXEC):
		err = fmt.Errorf("%w: a script needs a first line such as #!/bin/sh", err)
	}
	return &exitError{exitNotExecutable, err}
}

// keep takes the lease, runs the command, and releases when nothing of it is left.
func (r *runner) keep(sidecar *client.Client) error {
	keeper, err := proctree.NewKeeper()
	if err != nil {
		return failed(err)
	}
	lease, err := r.take(sidecar, keeper)
	if err != nil {
		return err
	}
	tree, err := keeper.Start(r.program, r.command, environment(lease))
	if err != nil {
		// Nothing ran under it, so its fate does not matter.
		_ = lease.Release()
		return cannotStart(err)
	}
	watch := watcher{runner: r, keeper: keeper, lease: lease, tree: tree}
	return watch.untilReleased()
}

// take queues until the lease is granted, or a signal says to stop.
func (r *runner) take(sidecar *client.Client, keeper *proctree.Keeper) (lease *client.Lease, err error) {
	ctx, cancel := context.WithCancel(context.Background())
	interrupted := make(chan error, 1)
	go func() {
		interrupted <- interruption(ctx, keeper)
		cancel()
	}()

	// The first connection of an acquire is the one that holds the lease.
	connections := make(chan syscall.Conn, 1)
	traced := httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) {
		select {
		case connections <- got.Conn.(syscall.Conn):
		default:
		}
	}})
	err = r.await(ctx, sidecar, func(options ...client.Option) (err error) {
		select {
		case <-connections:
		default:
		}
		if lease, err = sidecar.AcquireAll(traced, r.locks, options...); err != nil {
			return err
		}
		return keeper.Share(<-connections)
	})
	cancel()

	switch exit := <-interrupted; {
	case exit != nil:
		return nil, exit
	case r.skipIfBusy && errors.Is(err, client.ErrBusy):
		return nil, &exitError{0, fmt.Errorf("skipped: %w", err)}
	case err == nil && lease.Context().Err() != nil:
		err = context.Cause(lease.Context())
	}
	return lease, failed(err)
}

// interruption waits for a reason to leave the queue, until ctx ends.
func interruption(ctx context.Context, keeper *proctree.Keeper) error {
	for {
		select {
		case caught := <-keeper.Signals:
			if slices.Contains([]syscall.Signal{syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM}, caught.Signal) {
				return &exitError{code: proctree.ExitCode(caught.Signal)}
			}
		case <-keeper.Orphaned:
			return &exitError{code: proctree.ExitCode(syscall.SIGKILL)}
		case <-ctx.Done():
			return nil
		}
	}
}

// environment replaces the lease of any outer run.
func environment(lease *client.Lease) []string {
	var tokens []string
	for _, locked := range lease.Locks {
		tokens = append(tokens, strconv.FormatInt(locked.Token, 10))
	}
	env := slices.DeleteFunc(os.Environ(), func(entry string) bool {
		return strings.HasPrefix(entry, "ZKLEASE_TOKEN=") || strings.HasPrefix(entry, "ZKLEASE_LEASE=")
	})
	return append(env, "ZKLEASE_TOKEN="+strings.Join(tokens, ","), "ZKLEASE_LEASE="+lease.ID)
}
