// Package metrics is the operator's Prometheus metrics.
package metrics

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/takeover"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

const metricPrefix = "zklease_operator_"

// The counters.
var (
	ForcedReleases = promauto.With(metrics.Registry).NewCounter(prometheus.CounterOpts{
		Name: metricPrefix + "forced_releases_total", Help: "Forced releases that were passed on to a sidecar.",
	})
	FreedLeases = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
		Name: metricPrefix + "freed_leases_total", Help: "Leases freed because their container, or their whole pod, had ended.",
	}, []string{"ended"})
)

var (
	leaderGauge    = gauge("leader", "1 on the replica that leads, which alone has the other gauges.")
	connectedGauge = gauge("zookeeper_connected", "1 while the operator is connected to ZooKeeper.")
	electionsGauge = gauge("token_elections_left", "ZooKeeper elections that fencing tokens still have room for.")

	// Prometheus puts the operator's own namespace in the label "namespace".
	lockLabels   = []string{"lock_namespace", "lock"}
	readyGauge   = gauge("lock_ready", "1 while the lock is usable.", lockLabels...)
	heldGauge    = gauge("lock_held", "Holders of the lock; on a semaphore, permits in use.", lockLabels...)
	waitingGauge = gauge("lock_waiting", "Callers that wait for the lock.", lockLabels...)
	permitsGauge = gauge("lock_permits", "Permits of a semaphore.", lockLabels...)
	oldestGauge  = gauge("lock_oldest_holder_age_seconds", "How long the oldest holder has had the lock, while it is held.", lockLabels...)
	suspectGauge = gauge("lock_suspect_holders", "Listed holders that may be dead, while the lock is held.", lockLabels...)
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(metricPrefix+name, help, labels, nil)
}

// collector reads the gauges off the locks' status, so a deleted lock leaves no series behind.
type collector struct {
	cache    client.Reader
	elected  <-chan struct{}
	takeover *takeover.Runner
}

// Register adds the gauges.
func Register(mgr manager.Manager, runner *takeover.Runner) error {
	// A counter that appears with its first count shows no increase.
	FreedLeases.WithLabelValues("container")
	FreedLeases.WithLabelValues("pod")
	return metrics.Registry.Register(collector{cache: mgr.GetCache(), elected: mgr.Elected(), takeover: runner})
}

// Describe implements prometheus.Collector. Describing nothing leaves the checks to each scrape.
func (collector) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (c collector) Collect(out chan<- prometheus.Metric) {
	emit := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	leads := timing.Fired(c.elected)
	if emit(leaderGauge, oneIf(leads)); !leads {
		return
	}
	emit(connectedGauge, oneIf(c.takeover.Connected()))
	emit(electionsGauge, float64(zkformat.Epochs-1-c.takeover.TokenEpoch.Load()))

	var locks v1alpha1.DistributedLockList
	if err := c.cache.List(context.Background(), &locks, client.UnsafeDisableDeepCopy); err != nil {
		out <- prometheus.NewInvalidMetric(readyGauge, err)
	}
	for i := range locks.Items {
		resource := &locks.Items[i]
		status, labels := resource.Status, []string{resource.Namespace, resource.Name}
		emit(readyGauge, oneIf(meta.IsStatusConditionTrue(status.Conditions, v1alpha1.ConditionReady)), labels...)
		emit(heldGauge, float64(status.Held), labels...)
		emit(waitingGauge, float64(status.Waiting), labels...)
		if permits := resource.Spec.Permits; permits != nil {
			emit(permitsGauge, float64(*permits), labels...)
		}
		if len(status.Holders) > 0 {
			emit(oldestGauge, time.Since(status.Holders[0].Since.Time).Seconds(), labels...)
			suspects := slices.DeleteFunc(slices.Clone(status.Holders), func(holder v1alpha1.Contender) bool { return holder.Suspect == "" })
			emit(suspectGauge, float64(len(suspects)), labels...)
		}
	}
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}
