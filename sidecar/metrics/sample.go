package metrics

import (
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/version"
	"github.com/zklease/zklease/sidecar/lease"
)

// sample reads the gauges at each scrape, so that they cost a request nothing.
type sample struct {
	observer *observer
	leases   *lease.Table
	catalog  lock.Catalog
}

// Describe implements prometheus.Collector. Describing nothing leaves the checks to each scrape.
func (sample) Describe(chan<- *prometheus.Desc) {}

// Collect implements prometheus.Collector.
func (s sample) Collect(out chan<- prometheus.Metric) {
	gauge := func(name, help string, value float64, labels []string, values ...string) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(prefix+name, help, labels, nil), prometheus.GaugeValue, value, values...)
	}
	connected := 0.0
	if s.catalog.Reachable() == nil {
		connected = 1
	}
	held, waiting := s.leases.Peek()
	gauge("build_info", "The sidecar's version.", 1, []string{"version"}, version.Version)
	gauge("zookeeper_connected", "1 while the sidecar has a ZooKeeper session, and a connection for it.", connected, nil)
	gauge("waiting", "Requests that are waiting.", float64(waiting), nil)

	count, oldest := map[*series]float64{}, map[*series]time.Duration{}
	for _, one := range held {
		for _, locked := range one.Locks {
			of := s.observer.of(locked.Ref, true)
			count[of]++
			oldest[of] = max(oldest[of], time.Since(one.Granted))
		}
	}
	for of := range count {
		gauge("held", "Leases that the pod has on the lock, while it has any.", count[of], lockLabels, of.labels...)
		gauge("oldest_lease_age_seconds", "The age of the oldest of them.", oldest[of].Seconds(), lockLabels, of.labels...)
	}
}
