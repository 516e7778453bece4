package interop

import (
	"errors"
	"path"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/curator"
	"github.com/zklease/zklease/test/testbed"
)

const permits = 3

var (
	mutex     = v1alpha1.DistributedLockSpec{Type: v1alpha1.Mutex}
	readWrite = v1alpha1.DistributedLockSpec{Type: v1alpha1.ReadWrite}
	semaphore = v1alpha1.DistributedLockSpec{Type: v1alpha1.Semaphore, Permits: new(int32(permits))}
)

// twin is a way to take a lock with Curator and the same way with zklease.
type twin struct {
	spec   v1alpha1.DistributedLockSpec
	recipe curator.Recipe
	// admits is how many can hold it at once.
	admits int32
}

var twins = map[string]twin{
	"mutex":           {mutex, curator.Mutex, 1},
	"reentrant mutex": {v1alpha1.DistributedLockSpec{Type: v1alpha1.ReentrantMutex}, curator.Mutex, 1},
	"write lock":      {readWrite, curator.Write, 1},
	"semaphore":       {semaphore, curator.Semaphore, permits},
	"semaphore mutex": {v1alpha1.DistributedLockSpec{Type: v1alpha1.Semaphore, Permits: new(int32(1))}, curator.SemaphoreMutex, 1},
}

func forEachTwin(t *testing.T, test func(*testing.T, twin)) {
	for name, twin := range twins {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, twin)
		})
	}
}

// handOver has the holder fill the lock, and the other side wait for it and get it.
func handOver(t *testing.T, p place, admits int32, holder, other contender) {
	t.Helper()
	var releases []func()
	for range admits {
		releases = append(releases, holder.take(t))
	}
	other.isKeptOut(t)
	p.awaitQueue(t, int(admits), 0)
	next := other.queue(t)
	p.awaitQueue(t, int(admits), 1)
	next.stillWaits()
	releases[0]()
	releases[0] = next.granted()
	holder.isKeptOut(t)
	for _, release := range releases {
		release()
	}
	p.awaitQueue(t, 0, 0)
}

func TestEachSideWaitsForTheOther(t *testing.T) {
	t.Parallel()
	forEachTwin(t, func(t *testing.T, twin twin) {
		p := newPlace(t).open(t, twin.spec)
		handOver(t, p, twin.admits, p.curator(twin.recipe), p.sidecar(podA))
		handOver(t, p, twin.admits, p.sidecar(podA), p.curator(twin.recipe))
	})
}

func TestBothSidesAreServedInOrderOfArrival(t *testing.T) {
	t.Parallel()
	forEachTwin(t, func(t *testing.T, twin twin) {
		p := newPlace(t).open(t, twin.spec)
		theirs := p.curator(twin.recipe)
		for range twin.admits - 1 {
			defer theirs.take(t)()
		}
		release := theirs.take(t)
		var line []*waiter
		for _, c := range []contender{p.sidecar(podA), theirs, p.sidecar(podB), p.sidecar(podA), theirs, theirs, p.sidecar(podB)} {
			line = append(line, c.queue(t))
			p.awaitQueue(t, int(twin.admits), len(line))
		}
		for i, next := range line {
			release()
			release = next.granted()
			for _, behind := range line[i+1:] {
				behind.stillWaits()
			}
		}
		release()
	})
}

func TestMixedContention(t *testing.T) {
	t.Parallel()
	forEachTwin(t, func(t *testing.T, twin twin) {
		p := newPlace(t).open(t, twin.spec)
		var users []user
		for range 3 {
			users = append(users, user{p.curator(twin.recipe), 1}, user{p.sidecar(podA), 1}, user{p.sidecar(podB), 1})
		}
		switch twin.recipe {
		case curator.Semaphore:
			users = append(users, user{p.sidecar(podA, "permits=2"), 2}, user{p.sidecar(podB, "permits=3"), 3})
		case curator.Write:
			// A writer weighs as much as all the readers together.
			twin.admits = 6
			for i := range users {
				users[i].weight = twin.admits
			}
			for range 3 {
				users = append(users, user{p.curator(curator.Read), 1}, user{p.sidecar(podA, "mode=read"), 1})
			}
		}
		contend(t, twin.admits, users...)
		p.awaitQueue(t, 0, 0)
	})
}

func TestReadersOfBothSidesShareAndWritersOfBothExcludeThem(t *testing.T) {
	t.Parallel()
	p := newPlace(t).open(t, readWrite)
	ourReader, theirReader := p.sidecar(podA, "mode=read"), p.curator(curator.Read)
	ourWriter, theirWriter := p.sidecar(podB), p.curator(curator.Write)
	for _, pair := range [][2]contender{{ourReader, theirWriter}, {theirReader, ourWriter}} {
		reader, writer := pair[0], pair[1]
		release := reader.take(t)
		ourReader.take(t)()
		theirReader.take(t)()
		p.awaitQueue(t, 1, 0)

		next := writer.queue(t)
		p.awaitQueue(t, 1, 1)
		// No reader passes a writer that waits.
		reader.isKeptOut(t)
		next.stillWaits()
		release()
		release = next.granted()
		reader.isKeptOut(t)
		release()
	}
}

func TestOurDowngradeAdmitsCuratorsReadersAndNotItsWriters(t *testing.T) {
	t.Parallel()
	for name, readerFirst := range map[string]bool{"a writer is next": false, "a reader is next": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := newPlace(t).open(t, readWrite)
			write := podA.MustAcquire(t, p.name)
			var reader *waiter
			waiting := 1
			if readerFirst {
				reader = p.curator(curator.Read).queue(t)
				p.awaitQueue(t, 1, waiting)
				waiting++
			}
			writer := p.curator(curator.Write).queue(t)
			p.awaitQueue(t, 1, waiting)

			read := podA.MustAcquire(t, p.name, "mode=read", "reenter="+write.ID)
			podA.MustRelease(t, write.ID)
			if readerFirst {
				reader.granted()()
			}
			// This also gives the first writer time to be wrong.
			p.curator(curator.Write).isKeptOut(t)
			writer.stillWaits()
			podA.MustRelease(t, read.ID)
			writer.granted()()
		})
	}
}

// The operator would put the parents back, so it is frozen, and no other test runs meanwhile.
func TestCuratorsParentsMayVanish(t *testing.T) {
	locks, releases := map[string]place{}, []func(){}
	for name, twin := range twins {
		p := newPlace(t)
		releases = append(releases, p.curator(twin.recipe).take(t))
		locks[name] = p.open(t, twin.spec)
	}
	stack.Operator.Freeze()
	defer stack.Operator.Thaw()
	for _, release := range releases {
		release()
	}
	for name, p := range locks {
		// A semaphore's gate was empty from the start, so the operator has already made it a lasting node.
		if err := plain.Delete(p.path+"/locks", -1); err != nil && !errors.Is(err, zk.ErrNoNode) {
			t.Fatal(err)
		}
		awaitGone(t, path.Dir(p.path))
		ours := podA.MustAcquire(t, p.name, "wait=10s")
		for range twins[name].admits - 1 {
			defer p.sidecar(podB).take(t)()
		}
		next := p.curator(twins[name].recipe).queue(t)
		p.awaitQueue(t, int(twins[name].admits), 1)
		next.stillWaits()
		podA.MustRelease(t, ours.ID)
		next.granted()()
	}
}

func TestACuratorProcessThatDiesLetsGo(t *testing.T) {
	t.Parallel()
	p := newPlace(t).open(t, mutex)
	doomed := curator.New(t, curator.Options{ZooKeeper: stack.ZooKeeper.ConnectString(), SessionTimeout: shortSession})
	_, err := doomed.Acquire(t.Context(), curator.Lock{Recipe: curator.Mutex, Path: p.path}, curator.Forever)
	testbed.Must(t, err)
	next := p.sidecar(podA).queue(t)
	p.awaitQueue(t, 1, 1)
	doomed.Close()
	next.granted()()
}
