package robustness

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/curator"
	"github.com/zklease/zklease/test/robustness/history"
	"github.com/zklease/zklease/test/testbed"
)

var (
	wantFaults     = flag.Int64("faults", 1, "go on, in whole rounds, until this many faults have been made")
	wantOperations = flag.Int64("operations", 1, "and until there have been this many grants and releases")
	seedFlag       = flag.Uint64("seed", 1, "picks the faults and the workload; 0 picks a seed")
)

// soakSession is short, so that a fault can outlast it and still be over soon.
const soakSession = 3 * time.Second

// world is what a random run acts on, and what it has seen.
type world struct {
	*cluster
	neighbors
	t     *testing.T
	began time.Time
	// longHold scales the holds that are meant to span faults.
	longHold time.Duration
	pods     []*pod
	curator  *curator.Client
	// locks are by the names that the history uses.
	locks   map[string]*v1alpha1.DistributedLock
	history history.History

	faults, operations, refusals, losses, turns, kept, curatorHolds, crashes, takenOver atomic.Int64
	// granted has the name of every lock that has been granted in this round.
	granted sync.Map
	// served has an *atomic.Int64 of grants for each pod and lock that it has asked for.
	served sync.Map
}

// TestRandomFaults runs rounds. In each, every kind of fault happens once while callers compete for
// every kind of lock; then all is mended, the history is judged, and nothing may be left behind.
func TestRandomFaults(t *testing.T) {
	seed := *seedFlag
	for seed == 0 {
		seed = uint64(rand.Uint32())
	}
	t.Logf("seed %d", seed)
	w := newWorld(t, wholeCluster(t), soakSession)
	w.neighbors = newNeighbors(t, w.cluster)
	for range quietPod + 1 {
		w.addPod(testbed.SidecarOptions{SessionTimeout: soakSession})
	}
	root, err := testbed.Root()
	testbed.Must(t, err)
	report := filepath.Join(root, ".local", "robustness", fmt.Sprint("seed-", seed))
	t.Cleanup(func() {
		if t.Failed() {
			w.saveLogs(report)
		}
	})

	for round := uint64(1); w.faults.Load() < *wantFaults || w.operations.Load() < *wantOperations; round++ {
		w.runRound(rand.New(rand.NewPCG(seed, round)))
		testbed.Must(t, w.history.Check(report))
		if err := w.bystander.Look(t.Context(), w.held.ID).Want(http.StatusOK); err != nil {
			t.Errorf("the holder in another namespace: %v", err)
		}
		if t.Failed() {
			t.FailNow()
		}
		w.checkNeighborsLeftNothing()
		w.checkNothingIsLeft()
		t.Logf("round %d passed at %v: %d faults, %d operations; %d grants took turns, %d were on kept places, "+
			"%d requests were refused, %d leases were lost, Curator held %d times, "+
			"%d containers crashed, and %d next runs took a lease over",
			round, w.now().Round(time.Second), w.faults.Load(), w.operations.Load(), w.turns.Load(), w.kept.Load(), w.refusals.Load(), w.losses.Load(), w.curatorHolds.Load(),
			w.crashes.Load(), w.takenOver.Load())
	}

	if w.losses.Load() == 0 || w.kept.Load() == 0 {
		t.Error("no lease was lost or no place kept, so the faults have shown too little")
	}
}

func newWorld(t *testing.T, c *cluster, longHold time.Duration) *world {
	w := &world{cluster: c, longHold: longHold, t: t, began: time.Now(), locks: map[string]*v1alpha1.DistributedLock{}}
	for name, s := range soakLocks {
		w.locks[name] = declare(t, c.Stack, s)
		if s.Permits != nil {
			w.history.Semaphore(name, int(*s.Permits))
		}
	}
	// Before 3.8.5 and 3.9.4, a server may never start again if an ACL first comes into use while it
	// takes a snapshot (ZOOKEEPER-4846). Only Curator's nodes have this one, so a lasting node keeps it in use.
	tree := asOperator(t, c.Stack)
	defer tree.Close()
	testbed.Must(t, tree.Ensure("/open-acl", zk.WorldACL(zk.PermAll), nil))
	w.curator = curator.New(t, curator.Options{ZooKeeper: c.ZooKeeper.ConnectString()})
	return w
}

func (w *world) saveLogs(dir string) {
	processes := map[string]*testbed.Process{"operator": w.Operator}
	for _, p := range append(w.pods, w.noisy, w.bystander) {
		processes[p.Pod] = &p.Process
	}
	for i, server := range w.ZooKeeper.Servers {
		processes[fmt.Sprint("zookeeper-", i+1)] = &server.Process
	}
	testbed.Must(w.t, os.MkdirAll(dir, 0o750))
	for name, process := range processes {
		testbed.Must(w.t, os.WriteFile(filepath.Join(dir, name+".log"), []byte(process.Output()), 0o600))
	}
	w.t.Logf("the run began at %s, and its logs are in %s", w.began.Format(time.RFC3339Nano), dir)
}

func (w *world) now() time.Duration { return time.Since(w.began) }

func fork(random *rand.Rand) *rand.Rand { return rand.New(rand.NewPCG(random.Uint64(), 0)) }

func (w *world) runRound(random *rand.Rand) {
	w.runTraffic(random, func(stop func()) {
		var lanes sync.WaitGroup
		for _, lane := range [][]fault{ensembleFaults, podFaults, operatorFaults, redisFaults, noisyFaults} {
			s := &saboteur{world: w, random: fork(random)}
			lanes.Go(func() { s.run(lane, stop) })
		}
		lanes.Wait()
	})
}

// runTraffic keeps every habit going until meanwhile returns, which begins once they have warmed up.
func (w *world) runTraffic(random *rand.Rand, meanwhile func(stop func())) {
	traffic, stop := context.WithCancel(w.t.Context())
	var callers sync.WaitGroup
	defer callers.Wait()
	defer stop()
	w.granted.Clear()
	turns, curatorHolds := w.turns.Load(), w.curatorHolds.Load()
	id := 1000
	for _, habit := range habits {
		for _, pod := range habit.pods {
			for index := range habit.callers {
				id++
				c := &caller{world: w, id: id, index: index, pod: w.pods[pod], random: fork(random), traffic: traffic}
				callers.Go(func() {
					for traffic.Err() == nil {
						habit.act(c)
					}
				})
			}
		}
	}
	if err := testbed.Poll(func() error { return w.warmedUp(turns, curatorHolds) }); err != nil {
		w.t.Error(err)
		return
	}
	meanwhile(stop)
}

// warmedUp fails until the round has used every lock, turns and Curator. So it also shows that the
// round before left every lock usable.
func (w *world) warmedUp(turns, curatorHolds int64) error {
	for name := range w.locks {
		if _, ok := w.granted.Load(name); !ok {
			return fmt.Errorf("lock %s has not been granted", name)
		}
	}
	if w.turns.Load() == turns || w.curatorHolds.Load() == curatorHolds {
		return errors.New("no caller has taken a turn, or Curator has held no lock")
	}
	return nil
}
