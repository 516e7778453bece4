// Package podcmd holds the commands that the kubelet runs in the sidecar's
// container, whose image has no shell.
package podcmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"time"

	"github.com/spf13/cobra"

	"github.com/zklease/zklease/internal/timing"
)

// Command is the hidden `zklease pod`.
func Command() *cobra.Command {
	pod := &cobra.Command{Use: "pod", Short: "Steps in the start of an injected pod", Hidden: true}
	var sidecar string
	copyCLI := &cobra.Command{
		Use:   "copy-cli DIR",
		Short: "Copy this program to DIR/zklease",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if err := copySelf(filepath.Join(args[0], "zklease")); err != nil || sidecar == "" {
				return err
			}
			return await(cmd.Context(), sidecar)
		},
	}
	copyCLI.Flags().StringVar(&sidecar, "await", "", "then wait until the sidecar at this URL answers")
	pod.AddCommand(copyCLI, &cobra.Command{
		Use:   "probe URL",
		Short: "Succeed if the sidecar at URL answers; the kubelet's own probes cannot reach loopback",
		Args:  cobra.ExactArgs(1),
		RunE:  func(cmd *cobra.Command, args []string) error { return probe(cmd.Context(), args[0]) },
	})
	return pod
}

// copySelf renames the copy into place: when the sidecar restarts, the app may be running the last one.
func copySelf(target string) error {
	executable, err := os.Executable()
	if err != nil {
		return err
	}
	source, err := os.Open(executable)
	if err != nil {
		return err
	}
	defer source.Close()

	partial, err := os.Create(target + ".partial")
	if err != nil {
		return err
	}
	_, err = io.Copy(partial, source)
	if err := errors.Join(err, partial.Chmod(0o755), partial.Close()); err != nil {
		return err
	}
	return os.Rename(partial.Name(), target)
}

// await gives up in the end, since the kubelet puts no limit on a hook.
func await(ctx context.Context, url string) error {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	for {
		if err := probe(ctx, url); err == nil || !timing.Pause(ctx, 10*time.Millisecond) {
			return err
		}
	}
}

func probe(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url+"/healthz", nil)
	if err != nil {
		return err
	}
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s answers %s", request.URL, response.Status)
	}
	return nil
}
