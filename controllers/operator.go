// Package controllers wires the operator together. It publishes DistributedLocks in
// ZooKeeper, reports who holds them, and frees what dead containers held.
package controllers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"strings"

	"github.com/spf13/pflag"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/zklease/zklease/controllers/backend"
	"github.com/zklease/zklease/controllers/credentials"
	"github.com/zklease/zklease/controllers/ensemble"
	"github.com/zklease/zklease/controllers/locks"
	"github.com/zklease/zklease/controllers/metrics"
	"github.com/zklease/zklease/controllers/pods"
	"github.com/zklease/zklease/controllers/schedule"
	"github.com/zklease/zklease/controllers/state"
	"github.com/zklease/zklease/controllers/takeover"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/redisstore"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// +kubebuilder:rbac:groups=zklease.dev,resources=distributedlocks,verbs=get;list;watch;patch
// +kubebuilder:rbac:groups=zklease.dev,resources=distributedlocks/status,verbs=update
// +kubebuilder:rbac:groups="",resources=pods,verbs=get;list;watch
// +kubebuilder:rbac:groups=events.k8s.io,resources=events,verbs=create;patch

// Leader election needs these. It records its Events through the older API.
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=zklease-system,resources=leases,verbs=create
// +kubebuilder:rbac:groups=coordination.k8s.io,namespace=zklease-system,resources=leases,resourceNames=zklease-operator,verbs=get;update
// +kubebuilder:rbac:groups="",namespace=zklease-system,resources=events,verbs=create;patch

// Name is the operator's name in Events, and that of its leader Lease.
const Name = "zklease-operator"

// Config is the operator's settings.
type Config struct {
	// Namespace is the operator's own.
	Namespace     string
	LeaderElect   bool
	OwnEnsemble   bool
	SealRoot      bool
	RollEnsemble  bool
	AcceptSkipACL bool
	AllowedPaths  []string
	ZooKeeper     zksession.Config
	Redis         redisstore.Config
}

// AddFlags registers a flag for each setting.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Namespace, "namespace", "zklease-system", "the operator's own namespace, for its state and its leader Lease")
	flags.BoolVar(&c.LeaderElect, "leader-elect", true, "elect one leader among the operator's replicas")
	flags.BoolVar(&c.OwnEnsemble, "own-ensemble", false, "no one else uses this ZooKeeper: let locks declare any path")
	flags.BoolVar(&c.SealRoot, "seal-root", true, "with --own-ensemble, let no other client create nodes at the root")
	flags.BoolVar(&c.RollEnsemble, "roll-ensemble", false, "restart the bundled ZooKeeper's members, one at a time, when their StatefulSet changes")
	flags.BoolVar(&c.AcceptSkipACL, "accept-skip-acl", false, "use a ZooKeeper that ignores ACLs, on which whoever reaches it can read and free every lock")
	flags.StringSliceVar(&c.AllowedPaths, "allowed-paths", nil, "on a shared ZooKeeper, the paths at or under which a lock may declare its own")
	c.ZooKeeper.AddFlags(flags)
	c.Redis.AddFlags(flags)
}

// Validate reports a setting that could never work, and tidies the rest.
func (c *Config) Validate() error {
	var allowed []string
	for _, prefix := range c.AllowedPaths {
		switch prefix = strings.TrimSpace(prefix); {
		case prefix == "":
		case !strings.HasPrefix(prefix, "/") || strings.Contains(prefix, "*"):
			return fmt.Errorf("--allowed-paths has %q: give absolute paths without wildcards, such as /curator,/locks", prefix)
		default:
			allowed = append(allowed, path.Clean(prefix))
		}
	}
	c.AllowedPaths = allowed
	_, err := c.Redis.Server()
	return errors.Join(c.ZooKeeper.Validate(), err)
}

// Setup adds the operator to a manager. It does not wait for ZooKeeper.
// The manager's client must cache neither Secrets nor Leases.
func Setup(ctx context.Context, mgr manager.Manager, config Config, secrets *state.Store, log *slog.Logger) error {
	config.ZooKeeper.Log = log
	config.ZooKeeper.Credentials = []string{zkformat.OperatorCredentials(secrets.Key)}

	queue, events := schedule.NewQueue(), mgr.GetEventRecorder(Name)
	runner, err := takeover.NewRunner(takeover.Config{
		ZooKeeper: config.ZooKeeper, Sealed: config.OwnEnsemble && config.SealRoot, AcceptSkipACL: config.AcceptSkipACL,
	}, secrets, mgr.GetCache(), queue, log)
	if err != nil {
		return err
	}
	redis, redisErr := backend.NewRedis(ctx, mgr, config.Redis, queue, log)
	podController, podsErr := pods.Setup(mgr, runner, queue, events, log)
	reconciler := &locks.Reconciler{
		Client: mgr.GetClient(), Live: mgr.GetAPIReader(), Events: events, Takeover: runner, Queue: queue, Pods: podController,
		OperatorLease: config.Namespace + "/" + Name, Log: log,
		Backends: map[lock.Backend]backend.Backend{
			lock.InZooKeeper: &backend.ZooKeeper{
				Config: config.ZooKeeper, OwnEnsemble: config.OwnEnsemble, AllowedPaths: config.AllowedPaths, Cache: mgr.GetCache(), Queue: queue,
			},
			lock.InRedis: redis,
		},
	}
	if !config.LeaderElect {
		err = mgr.Add(heartbeat(mgr.GetClient(), config.Namespace, log))
	}
	if config.RollEnsemble {
		err = errors.Join(err, mgr.Add(&ensemble.Roller{
			Kube: mgr.GetClient(), Live: mgr.GetAPIReader(), Namespace: config.Namespace, ZooKeeper: config.ZooKeeper, Log: log,
		}))
	}
	return errors.Join(err, redisErr, podsErr,
		mgr.Add(runner),
		backend.IndexPaths(ctx, mgr.GetFieldIndexer()),
		reconciler.Setup(mgr),
		credentials.Setup(mgr, secrets, config.ZooKeeper),
		metrics.Register(mgr, runner),
	)
}
