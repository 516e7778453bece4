package conformance

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/test/testbed"
)

// subject is a request of pod b for the lock "it". Pod c waits right behind it.
type subject struct {
	*world
	container string
	// send makes the request, or a retry of it.
	send func(context.Context) testbed.Reply
	// waiting is its connection until it is granted, and leases are what it holds from then on.
	waiting *pending
	leases  []testbed.Reply
	// clearWay releases what it is waiting for.
	clearWay func()
	// awaitNotice returns once the pod knows that it has lost a lock that it had been granted.
	awaitNotice func()
	next        *pending
	// waitingBefore is how many requests waited in pod b before the disturbance.
	waitingBefore int
}

// phase groups the states that every disturbance treats alike.
type phase int

const (
	inQueue phase = iota
	partlyGranted
	holding
)

var states = []struct {
	name  string
	phase phase
	// locks are those on which the state can last.
	locks []lock.Definition
	reach func(*subject)
}{
	{"queued", inQueue, []lock.Definition{reentrant, semaphore(1)}, func(s *subject) {
		s.blockWith(s.a, it)
		s.waiting = s.queueBy(s.b, it, s.send)
	}},
	{"riding in the queue", inQueue, one(reentrant), func(s *subject) {
		s.blockWith(s.a, it)
		first := s.ride(3)
		go func() { s.b.Release(context.Background(), (<-first.reply).ID) }()
	}},
	{"riding behind a holder", inQueue, one(reentrant), func(s *subject) {
		held := s.ride(2).granted()
		s.clearWay, s.awaitNotice = func() { s.b.Release(s.Context(), held.ID) }, func() { s.awaitLoss(held) }
	}},
	{"part of a multi-lock granted", partlyGranted, []lock.Definition{reentrant, semaphore(1)}, func(s *subject) {
		s.declare("later", mutex)
		s.blockWith(s.a, "later")
		s.send, s.awaitNotice = s.b.request("app", `"locks":["it","later"]`), func() { testbed.Eventually(s, func() error { return s.count("later", 1, 0) }) }
		s.waiting = s.queueBy(s.b, "later", s.send)
		s.awaitCount(1, 0)
	}},
	{"held", holding, []lock.Definition{reentrant, semaphore(1)}, (*subject).hold},
	{"re-entered", holding, one(reentrant), func(s *subject) {
		s.hold()
		s.send = s.b.request("app", fmt.Sprintf(`"locks":["it"],"reenter":%q`, s.leases[0].ID))
		s.hold()
	}},
}

// outcomes are by phase. A disturbance has none for a phase that it cannot happen in.
type outcomes [3]func(*subject)

var disturbances = []struct {
	name string
	// needs is nil if it can happen on every store and to every lock.
	needs   func(backend, lock.Definition) bool
	disturb func(*subject)
	outcomes
}{
	{"a hang-up", nil, func(s *subject) { s.waiting.hangUp() }, outcomes{leaves, leaves, nil}},
	{"a retry, and then the first caller's hang-up", nil, (*subject).retryAndHangUp, outcomes{goesOn, goesOn, stays}},
	{"a forced release", nil, func(s *subject) { s.mail(nil, it) }, outcomes{goesOn, fails("lease_lost"), isLost}},
	{"a crash", nil, func(s *subject) { s.mail(s.crashedAt(time.Now())) }, outcomes{goesOn, goesOn, isFreed}},
	{"a crash, and a retry before the news", nil, func(s *subject) {
		crash := time.Now()
		s.retryAndHangUp()
		s.mail(s.crashedAt(crash))
	}, outcomes{goesOn, goesOn, newestStays}},
	{"a crash, and a renewal before the news", nil, func(s *subject) {
		crash := time.Now()
		s.must(s.b.Call(s.Context(), http.MethodPost, "/v1/leases/"+s.newest().ID+"/renew", "").Want(http.StatusOK))
		s.mail(s.crashedAt(crash))
	}, outcomes{nil, nil, isLost}},
	{"a deletion", nil, func(s *subject) { s.close("", "lock_deleted") }, outcomes{failsToo("lock_deleted"), failsToo("lock_deleted"), outlivesTheLock}},
	{"a lock that stops being Ready", nil, func(s *subject) { s.close("ForeignData", "unknown_lock") }, outcomes{failsToo("unknown_lock"), failsToo("unknown_lock"), outlivesTheLock}},
	{"a harmless change to the lock", nil, func(s *subject) { s.revise(strict(s.def)[0]) }, outcomes{goesOn, goesOn, stays}},
	{"a pause", isSemaphore, func(s *subject) { s.revise(semaphore(0)) }, outcomes{afterResuming(1, 2, goesOn), afterResuming(0, 2, startsOver), afterResuming(1, 1, stays)}},
	{"the loss of its place", canLosePlaces, (*subject).losePlace, outcomes{startsOver, startsOver, isFreed}},
	{"the sidecar's shutdown", nil, func(s *subject) { s.b.stop(); s.pods = nil }, outcomes{isTurnedAway, fails("unavailable"), staysWithTheSession}},
}

func isSemaphore(_ backend, def lock.Definition) bool { return def.Type == lock.Semaphore }

func canLosePlaces(b backend, _ lock.Definition) bool {
	_, can := b.(evicting)
	return can
}

func TestEveryDisturbanceInEveryState(t *testing.T) {
	t.Parallel()
	for _, d := range disturbances {
		for _, state := range states {
			outcome := d.outcomes[state.phase]
			if outcome == nil {
				continue
			}
			t.Run(d.name+"/"+state.name, func(t *testing.T) {
				forEachWhere(t, state.locks, d.needs, func(w *world) {
					s := &subject{world: w, container: "app", send: w.b.request("app", `"locks":["it"]`), awaitNotice: func() {}}
					state.reach(s)
					outlastBatching()
					s.next, s.waitingBefore = w.queue(w.c), w.b.waiting(w)
					d.disturb(s)
					outcome(s)
				})
			})
		}
	}
}

// request returns a function that sends the same acquire each time, under one Idempotency-Key.
func (p *pod) request(container, fields string) func(context.Context) testbed.Reply {
	api := p.WithKey(uuid.NewString())
	return func(ctx context.Context) testbed.Reply {
		return api.Call(ctx, http.MethodPost, "/v1/acquire", fmt.Sprintf(`{"container":%q,%s}`, container, fields))
	}
}

func (s *subject) blockWith(p *pod, name string) {
	held := p.MustAcquire(s, name)
	s.clearWay = func() { p.MustRelease(s, held.ID) }
}

func (s *subject) hold() { s.leases = append(s.leases, s.begin(s.b, s.send).granted()) }

func (s *subject) newest() testbed.Reply { return s.leases[len(s.leases)-1] }

// ride makes the subject the second of two requests that share a place, and returns the first.
// They must arrive back to back, so it tries until they do. The lock then has that many callers.
func (s *subject) ride(callers int) (first *pending) {
	testbed.Eventually(s, func() error {
		sends := map[string]func(context.Context) testbed.Reply{}
		both := map[string]*pending{}
		for _, container := range []string{"x", "y"} {
			sends[container] = s.b.request(container, `"locks":["it"]`)
			both[container] = s.begin(s.b, sends[container])
		}
		s.awaitCount(1, callers-1)
		for _, place := range s.places() {
			if note := place.Note; len(note.Behind) == 1 {
				s.container = note.Behind[0].Container
				first, s.waiting, s.send = both[note.Front[0].Container], both[s.container], sends[s.container]
				return nil
			}
		}
		both["x"].hangUp()
		both["y"].hangUp()
		testbed.Eventually(s, func() error {
			s.must(s.b.releaseAll())
			return s.count(it, callers-2, 0)
		})
		return errors.New("the two requests did not share a place")
	})
	return first
}

func (s *subject) places() []lock.Place {
	places, err := s.backend.places(s.ref(it))
	s.must(err)
	return places
}

func (s *subject) retryAndHangUp() {
	if s.waiting == nil {
		if retried := s.begin(s.b, s.send).granted(); retried.ID != s.newest().ID {
			s.Fatalf("the retry got %v, and the first %v", retried, s.newest())
		}
		return
	}
	first := s.waiting
	s.waiting = s.begin(s.b, s.send)
	testbed.Eventually(s, func() error {
		if s.waiting.stillWaits(); s.b.waiting(s) == s.waitingBefore {
			return errors.New("the retry has not arrived")
		}
		return nil
	})
	first.hangUp()
	<-first.reply
	outlastBatching()
}

func (s *subject) crashedAt(crash time.Time) lock.Containers {
	return lock.Containers{{Name: s.container, DeadBefore: crash}, {Name: "helper"}}
}

// mail returns once pod b has read what the operator would send. The last order in it shows that.
func (s *subject) mail(containers lock.Containers, forced ...string) {
	s.declare("receipt", mutex)
	receipt := s.b.MustAcquire(s, "receipt", "container=helper")
	mail := zkformat.Mail{Containers: containers}
	for _, name := range append(forced, "receipt") {
		mail.ForcedReleases = append(mail.ForcedReleases, zkformat.ForcedRelease{ID: name, Lock: s.ref(name)})
	}
	testbed.Eventually(s, func() error { return s.backend.mail(lock.Pod{Namespace: s.namespace, Name: s.b.name}, mail) })
	s.awaitLoss(receipt)
	s.b.Release(s.Context(), receipt.ID)
}

func (s *subject) awaitLoss(lease testbed.Reply) {
	s.Helper()
	testbed.Eventually(s, func() error { return s.b.Look(s.Context(), lease.ID).Want(http.StatusGone) })
}

func (s *subject) close(notReady, code string) {
	s.must(s.backend.close(s.ref(it), notReady))
	s.next.refused(code)
}

// revise returns once pod b has the new definition.
func (s *subject) revise(def lock.Definition) {
	s.declare(it, def)
	testbed.Eventually(s, func() error {
		var seen status
		if s.must(s.b.get("/v1/locks/it", &seen)); seen.Permits != def.Permits || (seen.Fairness == "Strict") != def.Strict {
			return fmt.Errorf("pod b still sees %+v", seen)
		}
		return nil
	})
}

func (s *subject) losePlace() {
	ours := slices.DeleteFunc(s.places(), func(place lock.Place) bool { return place.Note.Pod.Name != s.b.name })
	s.must(s.backend.(evicting).evict(s.ref(it), ours))
	s.awaitNotice()
}
