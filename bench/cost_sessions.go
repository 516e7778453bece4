package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/zklease/zklease/test/testbed"
)

// ensembleLoad is the work of all three servers: totals so far, or rates.
type ensembleLoad struct{ cpuMilliseconds, requests, writes float64 }

// idleSessions shows what sidecars cost ZooKeeper by being there, and by holding a lock, which makes their heartbeats writes.
func idleSessions(r *rig) ([]figure, error) {
	const count = 300
	if err := r.declarePlainAndKeyed(); err != nil {
		return nil, err
	}
	baseline, err := r.sampleLoad()
	if err != nil {
		return nil, err
	}
	var sidecars []*testbed.Sidecar
	for pod := range count {
		sidecar, err := r.startSidecar("idle", pod, testbed.SidecarOptions{})
		if err != nil {
			return nil, err
		}
		defer sidecar.Close()
		if _, err := takeOnce(sidecar, plain); err != nil {
			return nil, err
		}
		sidecars = append(sidecars, sidecar)
	}
	idle, err := r.sampleLoad()
	if err != nil {
		return nil, err
	}
	var callers []*connection
	for i, sidecar := range sidecars {
		c, err := dial(sidecar)
		if err != nil {
			return nil, err
		}
		defer c.Close()
		callers = append(callers, c)
		if _, err := c.take(acquirePath(keyed), fmt.Sprint("key=held-", i)); err != nil {
			return nil, err
		}
	}
	holding, err := r.sampleLoad()
	for _, c := range callers {
		err = errors.Join(err, c.release())
	}
	return []figure{
		{"ZooKeeper's three servers, at rest", baseline.String()},
		{"with 300 more sidecars, idle", idle.String()},
		{"with each of them holding a lock", holding.String()},
	}, err
}

func (l ensembleLoad) String() string {
	return fmt.Sprintf("%.1f%% of a core, %.0f requests and %.0f writes a second", l.cpuMilliseconds/10, l.requests, l.writes)
}

// sampleLoad lets things settle, and then watches for three heartbeats.
func (r *rig) sampleLoad() (ensembleLoad, error) {
	const window = 4500 * time.Millisecond
	time.Sleep(time.Second)
	before, beforeErr := r.loadSoFar()
	time.Sleep(window)
	after, afterErr := r.loadSoFar()
	return ensembleLoad{
		(after.cpuMilliseconds - before.cpuMilliseconds) / window.Seconds(),
		(after.requests - before.requests) / window.Seconds(),
		(after.writes - before.writes) / window.Seconds(),
	}, errors.Join(beforeErr, afterErr)
}

func (r *rig) loadSoFar() (ensembleLoad, error) {
	status, err := r.leader.Status()
	total := ensembleLoad{writes: float64(status.Zxid)}
	for _, server := range r.ZooKeeper.Servers {
		requests, requestsErr := server.Metric("zk_packets_received")
		cpu, cpuErr := cpuTime(server.Pid())
		total.requests += float64(requests)
		total.cpuMilliseconds += float64(cpu.Milliseconds())
		err = errors.Join(err, requestsErr, cpuErr)
	}
	return total, err
}
