// Package dev is `zklease dev`: the sidecar's API on locks in memory, declared by the manifests that a cluster would take.
package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/zklease/zklease/internal/envflag"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/memstore"
	"github.com/zklease/zklease/sidecar"
	"github.com/zklease/zklease/sidecar/budget"
	"github.com/zklease/zklease/sidecar/httpapi"
)

type config struct {
	sources                          []string
	listen, metricsListen, namespace string
	validFor                         time.Duration
}

// Command is `zklease dev`.
func Command() *cobra.Command {
	var c config
	command := &cobra.Command{
		Use:   "dev -f MANIFESTS",
		Short: "Serve the same API from memory, with no ZooKeeper or Kubernetes",
		Long: `Serve the same API from memory, with no ZooKeeper or Kubernetes.
To see how an app takes a loss: POST /v1/leases/ID/lose, or POST /v1/locks/NAME/lose.`,
		Example: "  zklease dev -f locks.yaml\n  helm template ./chart | zklease dev -f -",
		RunE: func(command *cobra.Command, args []string) error {
			if err := envflag.Apply(command.Flags()); err != nil {
				return err
			}
			// The shell makes these of -f *.yaml.
			c.sources = append(c.sources, args...)
			return c.serve(command.Context(), slog.New(slog.NewTextHandler(os.Stderr, nil)))
		},
	}
	flags := command.Flags()
	flags.StringArrayVarP(&c.sources, "filename", "f", nil, "a `file` or directory of manifests, or - for standard input; may be repeated")
	flags.StringVar(&c.listen, "listen", sidecar.DefaultListen, "address of the API; beyond loopback, whoever reaches it can use it")
	flags.StringVar(&c.metricsListen, "metrics-listen", "", "address of /healthz and /metrics (default off)")
	flags.StringVarP(&c.namespace, "namespace", "n", "", "the callers' namespace (default: the one that every lock names, or else default)")
	flags.DurationVar(&c.validFor, "valid-for", 10*time.Second, "the validity of each lease, and so the longest that a lost one keeps others waiting")
	return command
}

func (c *config) serve(ctx context.Context, log *slog.Logger) error {
	if _, _, err := net.SplitHostPort(c.listen); err != nil {
		return fmt.Errorf("--listen is %q: give an address and a port, such as %s, or :7070 for every address", c.listen, sidecar.DefaultListen)
	}
	if c.validFor < 200*time.Millisecond {
		return fmt.Errorf("--valid-for is %v: give at least 200ms", c.validFor)
	}
	locks, err := c.load(log)
	if err != nil {
		return err
	}
	pod := lock.Pod{Namespace: c.namespace, Name: "dev"}
	store := locks.Store(pod)
	server := sidecar.NewServer(store, store, pod, c.listen, budget.DefaultMemoryLimit, log)
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	return server.Serve(ctx, guard(withLosses(server.API, server.Leases), c.listen, log), c.metricsListen)
}

// guard keeps web pages out. Beyond loopback any Host will do, as docker compose calls a service by its name.
func guard(api http.Handler, listen string, log *slog.Logger) http.Handler {
	if httpapi.IsLoopback(listen) {
		return httpapi.LocalOnly(api)
	}
	log.Warn("whoever can reach this address can take and free these locks", "address", listen)
	return http.NewCrossOriginProtection().Handler(api)
}

// load declares the manifests' locks, and settles c.namespace.
func (c *config) load(log *slog.Logger) (*memstore.Locks, error) {
	if len(c.sources) == 0 {
		return nil, errors.New("name the manifests that declare your locks: zklease dev -f locks.yaml")
	}
	var all []declaration
	for _, source := range c.sources {
		found, err := readSource(source)
		if err != nil {
			return nil, err
		}
		all = append(all, found...)
	}
	if len(all) == 0 {
		return nil, fmt.Errorf("there is no %s in %q", kind, c.sources)
	}
	if !slices.ContainsFunc(all, func(d declaration) bool { return d.Namespace != all[0].Namespace }) {
		c.namespace = cmp.Or(c.namespace, all[0].Namespace)
	}
	if c.namespace = cmp.Or(c.namespace, "default"); !lock.IsNamespace(c.namespace) {
		return nil, fmt.Errorf("--namespace is %q: give the name of a Kubernetes namespace", c.namespace)
	}

	// As with kubectl apply, a later manifest of one lock changes the earlier.
	locks := memstore.New(c.validFor)
	for _, d := range all {
		d.Namespace = cmp.Or(d.Namespace, c.namespace)
		if err := locks.Declare(d.Definition, d.sharedWith...); err != nil {
			return nil, err
		}
		if d.Namespace == c.namespace || slices.Contains(d.sharedWith, c.namespace) {
			log.Info("declared", "lock", d.String(), "type", d.Type)
		} else {
			log.Warn("this lock is not shared with the callers' namespace: see --namespace", "lock", d.String(), "namespace", c.namespace)
		}
	}
	return locks, nil
}
