// Package sidecar wires the stores, the lease table and the HTTP API into the server that runs in each pod.
package sidecar

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"sync"

	"github.com/spf13/pflag"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/redisstore"
	"github.com/zklease/zklease/internal/store/zkstore"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/sidecar/budget"
	"github.com/zklease/zklease/sidecar/httpapi"
	"github.com/zklease/zklease/sidecar/mailbox"
)

// DefaultListen is where clients look for the API.
const DefaultListen = "127.0.0.1:7070"

// Config is the sidecar's settings.
type Config struct {
	Listen, MetricsListen string
	MemoryLimitMiB        int
	Pod                   lock.Pod
	ZooKeeper             zksession.Config
}

// AddFlags registers a flag for each setting.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	// In Kubernetes this is the pod's name. Without one, status shows none.
	hostname, _ := os.Hostname()
	flags.StringVar(&c.Listen, "listen", DefaultListen, "loopback address of the API")
	flags.StringVar(&c.MetricsListen, "metrics-listen", "", "address of /healthz and /metrics (default off)")
	flags.IntVar(&c.MemoryLimitMiB, "memory-limit-mib", budget.DefaultMemoryLimit>>20, "the container's memory limit; requests that would not fit in it are refused")
	flags.StringVar(&c.Pod.Namespace, "namespace", "default", "this pod's namespace")
	flags.StringVar(&c.Pod.Name, "pod", hostname, "this pod's name, for status")
	flags.StringVar(&c.Pod.UID, "pod-uid", "", "this pod's uid, by which the operator frees its locks when it has ended")
	c.ZooKeeper.AddFlags(flags)
}

func (c *Config) memoryLimit() int { return cmp.Or(c.MemoryLimitMiB<<20, budget.DefaultMemoryLimit) }

func (c *Config) validate() error {
	if _, _, err := net.SplitHostPort(c.Listen); err != nil || !httpapi.IsLoopback(c.Listen) {
		return fmt.Errorf("--listen is %q: give a loopback address and a port, such as %s, since whoever reaches the API can take this namespace's locks", c.Listen, DefaultListen)
	}
	if !lock.IsNamespace(c.Pod.Namespace) {
		return fmt.Errorf("--namespace is %q: give the name of a Kubernetes namespace", c.Pod.Namespace)
	}
	if c.MemoryLimitMiB < 0 || c.MemoryLimitMiB > 1<<25 {
		return fmt.Errorf("--memory-limit-mib is %d: give the container's memory limit in MiB, such as 256", c.MemoryLimitMiB)
	}
	if c.Pod.Name == "" {
		return errors.New("--pod is empty: give this pod's name")
	}
	return nil
}

// Run serves until ctx ends. It starts, and stays healthy, whether or not ZooKeeper can be reached.
func Run(ctx context.Context, config Config, log *slog.Logger) error {
	if err := config.validate(); err != nil {
		return err
	}
	config.ZooKeeper.Log = log
	keeper, err := zksession.NewKeeper(config.ZooKeeper)
	if err != nil {
		return err
	}
	catalog, zooKeeper := zkstore.New(keeper, config.Pod, log)
	redis := redisstore.New(config.Pod, config.ZooKeeper.Timeout, log)
	defer redis.Close()
	server := NewServer(catalog, router{lock.InZooKeeper: zooKeeper, lock.InRedis: redis}, config.Pod, config.Listen, config.memoryLimit(), log)

	// The store stops last, so that waiters can leave their queues.
	storeCtx, stopStore := context.WithCancel(context.WithoutCancel(ctx))
	var running sync.WaitGroup
	defer running.Wait()
	defer stopStore()
	running.Go(func() { zooKeeper.Run(storeCtx) })
	running.Go(func() { mailbox.Run(storeCtx, keeper, config.Pod, server.Leases, log) })

	return server.Serve(ctx, httpapi.LocalOnly(server.API), config.MetricsListen)
}
