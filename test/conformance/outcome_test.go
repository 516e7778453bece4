package conformance

import (
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/zklease/zklease/test/testbed"
)

// These are what may follow a disturbance. Each also shows that the lock comes to pod c, and not too soon.

// goesOn is granted in its old place.
func goesOn(s *subject) {
	s.waiting.stillWaits()
	s.clearWay()
	s.leases = []testbed.Reply{s.waiting.granted()}
	stays(s)
}

// startsOver may not be granted on the place that it lost, and so comes after pod c.
func startsOver(s *subject) {
	s.clearWay()
	held := s.next.granted()
	testbed.Eventually(s, func() error {
		s.waiting.stillWaits()
		if s.status(it).Waiting == 0 {
			return errors.New("pod b has not queued again")
		}
		return nil
	})
	s.c.MustRelease(s, held.ID)
	s.waiting.granted()
}

func leaves(s *subject) {
	// Otherwise the grant could meet the hang-up on its way.
	testbed.Eventually(s, func() error {
		if waiting := s.b.waiting(s); waiting >= s.waitingBefore {
			return fmt.Errorf("pod b still has %d waiters", waiting)
		}
		return nil
	})
	s.clearWay()
	s.next.granted()
}

// fails gives up what it has while its way is still blocked.
func fails(code string) func(*subject) {
	return func(s *subject) {
		s.waiting.refused(code)
		s.next.granted()
	}
}

// failsToo is for a lock that has failed pod c as well.
func failsToo(code string) func(*subject) {
	return func(s *subject) {
		s.waiting.refused(code)
		s.clearWay()
	}
}

func isTurnedAway(s *subject) {
	s.waiting.refused("unavailable")
	staysWithTheSession(s)
}

func staysWithTheSession(s *subject) {
	if now := s.status(it); now.Held != 1 || now.Holders[0].Pod == s.c.name {
		s.Fatalf("the lock is %+v", now)
	}
	s.next.stillWaits()
}

func stays(s *subject) {
	for _, lease := range s.leases {
		s.must(s.b.Look(s.Context(), lease.ID).Want(http.StatusOK))
		s.awaitCount(1, 1)
		s.next.stillWaits()
		s.b.MustRelease(s, lease.ID)
	}
	s.next.granted()
}

// newestStays is for a retry that took one lease over. An outer one goes with the run that asked for it.
func newestStays(s *subject) {
	for _, outer := range s.leases[:len(s.leases)-1] {
		s.awaitLoss(outer)
	}
	s.leases = []testbed.Reply{s.newest()}
	stays(s)
}

func outlivesTheLock(s *subject) {
	for _, lease := range s.leases {
		s.must(s.b.Look(s.Context(), lease.ID).Want(http.StatusOK))
		s.b.MustRelease(s, lease.ID)
	}
}

// isLost keeps the lock for as long as its holder was promised, or until that one lets go.
func isLost(s *subject) {
	for _, lease := range s.leases {
		s.awaitLoss(lease)
		s.awaitCount(1, 1)
		s.next.stillWaits()
		s.refused(s.b.Release(s.Context(), lease.ID), "lease_lost")
	}
	s.next.granted()
}

// isFreed needs no release, and does not wait for the promise to run out.
func isFreed(s *subject) {
	next, held := s.next.granted(), s.newest()
	if promised := held.Sent.Add(time.Duration(held.ValidForMs) * time.Millisecond); next.Received.After(promised) {
		s.Errorf("the lock passed on only at %v, after all that was promised", next.Received)
	}
	for _, lease := range s.leases {
		s.awaitLoss(lease)
	}
}

// afterResuming first wants the paused semaphore to have settled at these counts.
func afterResuming(held, waiting int, then func(*subject)) func(*subject) {
	return func(s *subject) {
		s.awaitCount(held, waiting)
		s.revise(s.def)
		then(s)
	}
}
