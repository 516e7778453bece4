// Package metrics is a sidecar's Prometheus metrics.
package metrics

import (
	"errors"
	"net/http"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"golang.org/x/time/rate"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/httpapi"
	"github.com/zklease/zklease/sidecar/lease"
)

const (
	prefix = "zklease_sidecar_"
	// maxLocks bounds a sidecar's series, and so its memory. Further locks share empty labels.
	maxLocks = 100
)

// lockLabels leave "namespace" to Prometheus, which puts the pod's own there.
var lockLabels = []string{"lock_namespace", "lock"}

type observer struct {
	acquires, losses *prometheus.CounterVec
	waits, holds     *prometheus.HistogramVec

	mu    sync.RWMutex
	locks map[lock.Ref]*series
	rest  *series
}

// series are one lock's, looked up once.
type series struct {
	labels     []string
	granted    prometheus.Counter
	wait, hold prometheus.Observer
}

// Observe starts to measure a table, and returns the handler of /metrics.
func Observe(leases *lease.Table, catalog lock.Catalog) http.Handler {
	registry := prometheus.NewRegistry()
	factory := promauto.With(registry)
	counter := func(name, help, label string) *prometheus.CounterVec {
		return factory.NewCounterVec(prometheus.CounterOpts{Name: prefix + name, Help: help}, append(slices.Clip(lockLabels), label))
	}
	histogram := func(name, help string) *prometheus.HistogramVec {
		buckets := []float64{.001, .005, .025, .1, .5, 2.5, 10, 60, 300, 1800}
		return factory.NewHistogramVec(prometheus.HistogramOpts{Name: prefix + name, Help: help, Buckets: buckets}, lockLabels)
	}
	o := &observer{
		acquires: counter("acquires_total", "Requests for the lock, by how they were answered.", "outcome"),
		losses:   counter("leases_lost_total", "Leases that ended against their holder's will.", "cause"),
		waits:    histogram("wait_seconds", "Time from a request to its grant."),
		holds:    histogram("hold_seconds", "Time from a grant to its release or loss."),
		locks:    map[lock.Ref]*series{},
	}
	o.rest = o.newSeries(lock.Ref{})
	registry.MustRegister(sample{o, leases, catalog}, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	leases.Observer = o
	// A compressor would take more memory than all the rest.
	scrape := promhttp.HandlerFor(registry, promhttp.HandlerOpts{DisableCompression: true, MaxRequestsInFlight: 2})
	tidying := rate.Sometimes{Interval: time.Second}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(10 * time.Second))
		scrape.ServeHTTP(w, r)
		// Scrapes are most of an idle sidecar's garbage, and Go would let it grow by 4 MiB in every pod.
		tidying.Do(debug.FreeOSMemory)
	})
}

func (o *observer) newSeries(ref lock.Ref) *series {
	s := &series{labels: []string{ref.Namespace, ref.Name}}
	s.granted = s.counter(o.acquires, "granted")
	s.wait, s.hold = o.waits.WithLabelValues(s.labels...), o.holds.WithLabelValues(s.labels...)
	// Alerts watch these, and a counter that appears with its first count shows no increase.
	s.counter(o.losses, string(lease.ByStore))
	s.counter(o.losses, string(lease.ByTTL))
	return s
}

func (s *series) counter(counters *prometheus.CounterVec, label string) prometheus.Counter {
	return counters.WithLabelValues(s.labels[0], s.labels[1], label)
}

// of gives a lock series of its own only once it is known to exist: a caller can send any name.
func (o *observer) of(ref lock.Ref, exists bool) *series {
	o.mu.RLock()
	found, full := o.locks[ref], len(o.locks) >= maxLocks
	o.mu.RUnlock()
	if found != nil {
		return found
	}
	if !exists || full {
		return o.rest
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.locks[ref] == nil {
		o.locks[ref] = o.newSeries(ref)
	}
	return o.locks[ref]
}

// Answered implements lease.Observer.
func (o *observer) Answered(locks []lease.Want, waited time.Duration, err error, abandoned bool) {
	for _, want := range locks {
		s := o.of(want.Ref, err == nil || errors.Is(err, lock.ErrBusy))
		switch {
		case err == nil:
			s.granted.Inc()
			s.wait.Observe(waited.Seconds())
		case abandoned:
			s.counter(o.acquires, "abandoned").Inc()
		default:
			s.counter(o.acquires, httpapi.ProblemOf(err).Code).Inc()
		}
	}
}

// Ended implements lease.Observer.
func (o *observer) Ended(locks []lease.Locked, held time.Duration, how lease.Ending) {
	for _, locked := range locks {
		s := o.of(locked.Ref, true)
		s.hold.Observe(held.Seconds())
		if how != lease.ByRelease {
			s.counter(o.losses, string(how)).Inc()
		}
	}
}
