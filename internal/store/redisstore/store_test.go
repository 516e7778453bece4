package redisstore_test

import (
	"context"
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"go.uber.org/goleak"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/test/testbed"
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so run more of them at once than there are cores.
	if err := flag.Set("test.parallel", "10"); err != nil {
		panic(err)
	}
	m.Run()
	// The ZooKeeper client takes a second or two to notice that it was closed.
	if err := testbed.Poll(func() error { return goleak.Find() }); err != nil {
		panic(err)
	}
}

func TestSlowWorkKeepsItsLockAndAWaiterItsPlace(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	held := s.newPod("a", shortTTL).mustAcquire()
	first := s.newPod("b", shortTTL).queue(2)
	s.newPod("c", longTTL).queue(3)
	time.Sleep(shortTTL * 3 / 2)
	testbed.Must(t, held.Release(t.Context()))
	testbed.Must(t, first().Release(t.Context()))
}

func TestWaitersAreWokenInOrderAndDoNotPoll(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	began := time.Now()
	held := s.newPod("holder", longTTL).mustAcquire()
	var waiters []func() lock.Grant
	for i := range 4 {
		waiters = append(waiters, s.newPod(fmt.Sprint("waiter-", i), longTTL).queue(i+2))
	}
	time.Sleep(time.Second)
	for _, granted := range waiters {
		testbed.Must(t, held.Release(t.Context()))
		next := granted()
		if next.Token() < held.Token()+lock.TokensPerGrant {
			t.Fatalf("token %d came after %d", next.Token(), held.Token())
		}
		held = next
	}
	// Each pod joins, asks again once it has subscribed, leaves, and may renew once. To be granted at renewals would take more.
	stats := regexp.MustCompile(`evalsha:calls=(\d+)`).FindStringSubmatch(s.admin.Info(t.Context(), "commandstats").Val())
	if calls, _ := strconv.Atoi(stats[1]); calls > 5*4 {
		t.Fatalf("the script ran %d times in %v", calls, time.Since(began))
	}
}

func TestACutOffHolderHearsBeforeTheNextIsGranted(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	a := s.newPod("a", shortTTL)
	held := a.mustAcquire()
	granted := s.newPod("b", longTTL).queue(2)
	a.link.Drop()
	promised := time.Now().Add(held.ValidFor())

	next := granted()
	if time.Now().Before(promised) || held.ValidFor() > 0 {
		t.Fatalf("b was granted while a had %v left", held.ValidFor())
	}
	// The renewals that were held up arrive now, and then the release.
	a.link.Heal()
	s.wantError(held.Release(t.Context()), lock.ErrLost)
	_, err := a.try()
	s.wantError(err, lock.ErrBusy)
	testbed.Must(t, next.Release(t.Context()))
}

func TestACutOffHolderIsToldWithoutAsking(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	a := s.newPod("a", shortTTL)
	held := a.mustAcquire()
	a.link.Drop()
	s.awaitLoss(held)
}

func TestADeadWaiterIsPassedOver(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	held := s.newPod("a", longTTL).mustAcquire()
	dead := s.newPod("b", shortTTL)
	dead.queue(2)
	granted := s.newPod("c", longTTL).queue(3)
	dead.link.Refuse()
	s.awaitTickets(2)
	testbed.Must(t, held.Release(t.Context()))
	granted()
}

func TestLostRepliesLeaveOneTicketAndThenNone(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	a := s.newPod("a", longTTL)
	lost := a.link.LoseReply("join")
	held := a.mustAcquire()
	<-lost
	s.awaitTickets(1)
	testbed.Must(t, held.Release(t.Context()))
	// Only this ticket guards against a join that is still on its way.
	guards := s.admin.Keys(t.Context(), "*:fled:*").Val()
	if len(guards) != 1 || s.admin.TTL(t.Context(), guards[0]).Val() <= 0 {
		t.Fatalf("the guards are %v, want one that expires", guards)
	}
	held = a.mustAcquire()
	lost = a.link.LoseReply("\r\nleave\r\n")
	testbed.Must(t, held.Release(t.Context()))
	<-lost
	left := slices.Sorted(slices.Values(s.admin.Keys(t.Context(), "*").Val()))
	if diff := cmp.Diff(append(guards, "zklease:team:it:token"), left); diff != "" {
		t.Fatal(diff)
	}
}

func TestAShortCutLosesNoLockNoReleaseAndNoWakeUp(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	a, b := s.newPod("a", longTTL), s.newPod("b", longTTL)
	held := a.mustAcquire()
	granted := b.queue(2)
	a.link.Refuse()
	b.link.Refuse()
	ctx, cancel := context.WithTimeout(t.Context(), 200*time.Millisecond)
	defer cancel()
	s.wantError(held.Release(ctx), lock.ErrUnavailable)
	a.link.Heal()
	s.awaitTickets(1)
	b.link.Heal()
	testbed.Must(t, granted().Release(t.Context()))
}

func TestAnOutageIsUnavailableAndLeavesNoTicket(t *testing.T) {
	for name, fault := range map[string]func(*testbed.Proxy){
		"refused":  (*testbed.Proxy).Refuse,
		"silent":   (*testbed.Proxy).Drop,
		"no reply": func(p *testbed.Proxy) { p.Stall(testbed.ToClient) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, testbed.RedisOptions{})
			a := s.newPod("a", longTTL)
			testbed.Must(t, a.mustAcquire().Release(t.Context()))
			fault(a.link)
			_, err := a.acquire(300*time.Millisecond, lock.Claim{Deadline: time.Now()})
			s.wantError(err, lock.ErrUnavailable)
			a.link.Heal()
			// This follows the failed ticket's leaving, on the same link.
			testbed.Must(t, a.mustAcquire().Release(t.Context()))
			s.awaitTickets(0)
		})
	}
}

func TestAHolderWhoseKeyIsDeletedCannotFreeItsSuccessor(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	held := s.newPod("a", longTTL).mustAcquire()
	testbed.Must(t, s.admin.Del(t.Context(), "zklease:team:it:lock:").Err())
	next := s.newPod("b", longTTL).mustAcquire()
	s.wantError(held.Release(t.Context()), lock.ErrLost)
	testbed.Must(t, next.Release(t.Context()))
}

func TestAfterARestartHoldersAreToldWaitersGoOnAndTokensRise(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	held := s.newPod("a", 10*time.Second).mustAcquire()
	granted := s.newPod("b", longTTL).queue(2)
	s.server.Kill()
	testbed.Must(t, s.server.Start())
	if token := granted().Token(); token < held.Token()+lock.TokensPerGrant {
		t.Fatalf("token %d came after %d", token, held.Token())
	}
	s.awaitLoss(held)
}

func TestTokensRiseWhenTheClockIsBehindThemAndStayExact(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	const last = 1<<53 - 3*lock.TokensPerGrant + 1
	testbed.Must(t, s.admin.Set(t.Context(), "zklease:team:it:token", last, 0).Err())
	a := s.newPod("a", longTTL)
	held := a.mustAcquire()
	if held.Token() != last+lock.TokensPerGrant {
		t.Fatalf("token %d came after %d", held.Token(), last)
	}
	testbed.Must(t, held.Release(t.Context()))
	_, err := a.acquire(300*time.Millisecond, lock.Claim{})
	s.wantError(err, lock.ErrUnavailable)
}

func TestAFullServerLetsHoldersRenewAndRelease(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	held := s.newPod("a", shortTTL).mustAcquire()
	testbed.Must(t, s.admin.ConfigSet(t.Context(), "maxmemory", "1").Err())
	_, err := s.newPod("b", longTTL).acquire(shortTTL+time.Second, lock.Claim{Key: "another"})
	s.wantError(err, lock.ErrUnavailable)
	testbed.Must(t, held.Release(t.Context()))
}

func TestABarKeepsOutASidecarThatMissedTheDeletion(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	a := s.newPod("a", longTTL)
	held := a.mustAcquire()
	deleting := *s.def
	deleting.Closed = true
	testbed.Must(t, s.client.Bar(t.Context(), &deleting))
	testbed.Must(t, held.Release(t.Context()))
	_, err := a.try()
	s.wantError(err, lock.ErrDeleted)

	successor := s.newPod("b", longTTL)
	successor.def.UID = "second"
	testbed.Must(t, successor.mustAcquire().Release(t.Context()))
	testbed.Must(t, s.client.Bar(t.Context(), s.def))
	a.mustAcquire()
}

func TestKeysKeepTheirBytesInASurvey(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	a := s.newPod("a", longTTL)
	keys := []string{"a b:*", "tickets", "\xff{x}"}
	for _, key := range keys {
		_, err := a.acquire(testbed.Patience, lock.Claim{Key: key})
		testbed.Must(t, err)
	}
	sample, err := s.client.Survey(t.Context(), s.def, "")
	testbed.Must(t, err)
	var held []string
	for _, place := range sample.Places {
		if place.Granted {
			held = append(held, place.Key)
		}
	}
	if diff := cmp.Diff(keys, held); diff != "" {
		t.Fatal(diff)
	}
}
