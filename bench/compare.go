package main

import (
	"cmp"
	"fmt"
	"log"
	"slices"
	"strings"
	"time"
)

const (
	leadIn = 200 * time.Millisecond
	// operatorLag is how long after a lock's last use the operator still reads it.
	operatorLag = 1500 * time.Millisecond
)

// peer is a lock to time: zklease, or one of the others.
type peer struct {
	name, title string
	// consistent marks the peers whose fastest the targets are set against.
	consistent bool
	// zooKeeper says that its grants are ZooKeeper's work.
	zooKeeper bool
	// mutexOnly peers have no semaphore or read-write lock. A consistent one runs those shapes
	// on its mutex, which is safe and might be quicker. The others sit them out.
	mutexOnly bool
	start     func(*rig) (driver, error)
}

var (
	zklease     = peer{name: "zklease", title: "zklease", zooKeeper: true, start: startZklease}
	onRedis     = peer{name: "zklease-redis", title: "zklease on Redis", mutexOnly: true, start: startZkleaseOnRedis}
	redsyncPeer = peer{name: "redsync", title: "redsync", mutexOnly: true, start: startRedsync}
	curator     = peer{name: "curator", title: "Curator", consistent: true, zooKeeper: true, start: startCurator}

	peers = []peer{
		zklease,
		curator,
		{name: "go-zookeeper", title: "go-zookeeper", consistent: true, zooKeeper: true, mutexOnly: true, start: startGoZooKeeper},
		{name: "etcd", title: "etcd", consistent: true, mutexOnly: true, start: startEtcd},
		{name: "postgres", title: "PostgreSQL", mutexOnly: true, start: startPostgres},
		onRedis,
		redsyncPeer,
	}
	// clients are zklease through the programs that users call. They run only when they are named.
	clients = []peer{
		{name: "zklease-go", title: "Go client", zooKeeper: true, start: startGoClient},
		{name: "zklease-cli", title: "zklease acquire and release", zooKeeper: true, start: startCommands},
	}
)

func (p peer) String() string { return p.name }

func (p peer) isOurs() bool { return strings.HasPrefix(p.name, zklease.name) }

func (p peer) runs(s shape) bool { return s.isMutex() || !p.mutexOnly || p.consistent }

// cell is how one peer did on one shape.
type cell struct {
	rate              float64
	p50, p99, longest time.Duration
	// felt is a caller's mean time in acquire and release together.
	felt time.Duration
	// leastShare is the least-served caller's grants over an equal share.
	leastShare float64
	// writes is ZooKeeper's transactions a grant.
	writes float64
}

// row is a shape's cells, by peer.
type row struct {
	shape
	cells map[string]cell
}

// compare times every peer on a shape before it goes on to the next, and does all that once a
// round, so that a slow spell of the machine falls on all alike.
func (r *rig) compare(shapes []shape, peers []peer) ([]row, error) {
	for _, p := range peers {
		if err := r.warmUp(p, shapes); err != nil {
			return nil, err
		}
		if err := r.checkExclusion(p, shapes); err != nil {
			return nil, err
		}
	}
	samples := map[[2]string][]cell{}
	for round := range r.rounds {
		for _, s := range shapes {
			for i := range peers {
				p := peers[(i+round)%len(peers)]
				if !p.runs(s) {
					continue
				}
				c, err := r.time(p, s, timing{s.leadIn(), r.window})
				if err != nil {
					return nil, err
				}
				if p.isOurs() && !s.isOneLock() {
					// That work, for hundreds of locks or keys, would fall on the next peer.
					time.Sleep(operatorLag)
				}
				log.Printf("round %d  %-12s %-14s %6.0f/s", round+1, s, p, c.rate)
				id := [2]string{s.name, p.name}
				samples[id] = append(samples[id], c)
			}
		}
	}
	var rows []row
	for _, s := range shapes {
		cells := map[string]cell{}
		for _, p := range peers {
			if p.runs(s) {
				cells[p.name] = medianCell(samples[[2]string{s.name, p.name}])
			}
		}
		rows = append(rows, row{s, cells})
	}
	return rows, nil
}

// warmUp runs each shape that the peer has not run yet. A JVM compiles what it has run often, so
// the first time, a third goes to the shape that makes the most calls. That would blur a profile.
func (r *rig) warmUp(p peer, shapes []shape) error {
	budget := r.warm
	if !p.zooKeeper {
		budget /= 6
	}
	if r.drivers[p.name] == nil && r.profile == "" {
		log.Print("warming up ", p)
		if _, err := r.time(p, keys, timing{leadIn: budget / 3}); err != nil {
			return err
		}
	}
	for _, s := range shapes {
		if p.runs(s) {
			if _, err := r.time(p, s, timing{leadIn: budget * 2 / 3 / time.Duration(len(shapes))}); err != nil {
				return err
			}
		}
	}
	return nil
}

// checkExclusion runs the contended shapes, untimed, so that an overlap would be seen.
func (r *rig) checkExclusion(p peer, shapes []shape) error {
	for _, s := range shapes {
		if p.runs(s) && s.isContended() {
			if _, err := r.time(p, s.lingering(), timing{leadIn: leadIn}); err != nil {
				return err
			}
		}
	}
	return nil
}

// time runs one cell once.
func (r *rig) time(p peer, s shape, t timing) (c cell, err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("%s on %s: %w", p, s, err)
		}
	}()
	if r.drivers[p.name] == nil {
		if r.drivers[p.name], err = p.start(r); err != nil {
			return c, err
		}
	}
	before, err := r.leader.Status()
	if err != nil {
		return c, err
	}
	counted, err := r.drivers[p.name](s, t)
	if err != nil {
		return c, err
	}
	after, err := r.leader.Status()
	if err != nil {
		return c, err
	}
	if after.Mode != before.Mode || after.Zxid>>32 != before.Zxid>>32 {
		return c, fmt.Errorf("ZooKeeper held an election, at zxid %#x", after.Zxid)
	}
	c = summarize(counted, t.window)
	c.writes = float64(after.Zxid-before.Zxid) / float64(counted.Grants)
	if s.freshKeys && p.zooKeeper && p.consistent {
		err = r.sweepKeys(s)
	}
	return c, err
}

func summarize(t tally, window time.Duration) cell {
	served := 0
	for _, grants := range t.Served {
		served += grants
	}
	if served == 0 {
		return cell{}
	}
	slices.Sort(t.Waits)
	return cell{
		rate: float64(served) / window.Seconds(),
		p50:  t.Waits[len(t.Waits)/2], p99: t.Waits[len(t.Waits)*99/100], longest: t.Waits[len(t.Waits)-1],
		felt:       t.Felt / time.Duration(len(t.Waits)),
		leastShare: float64(slices.Min(t.Served)*len(t.Served)) / float64(served),
	}
}

func medianCell(cells []cell) cell {
	return cell{
		rate:       medianOf(cells, func(c cell) float64 { return c.rate }),
		p50:        medianOf(cells, func(c cell) time.Duration { return c.p50 }),
		p99:        medianOf(cells, func(c cell) time.Duration { return c.p99 }),
		longest:    medianOf(cells, func(c cell) time.Duration { return c.longest }),
		felt:       medianOf(cells, func(c cell) time.Duration { return c.felt }),
		leastShare: medianOf(cells, func(c cell) float64 { return c.leastShare }),
		writes:     medianOf(cells, func(c cell) float64 { return c.writes }),
	}
}

func medianOf[T cmp.Ordered](cells []cell, field func(cell) T) T {
	var values []T
	for _, c := range cells {
		values = append(values, field(c))
	}
	return median(values)
}

// median is the lower of the two middle values, if there are two.
func median[T cmp.Ordered](values []T) T {
	return slices.Sorted(slices.Values(values))[(len(values)-1)/2]
}
