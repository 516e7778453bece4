package httpapi_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/zklease/zklease/test/testbed"
)

func TestALeaseFromGrantToRelease(t *testing.T) {
	t.Parallel()
	a := newPod(t)
	b := a.neighbor("pod-b")
	held := a.want(a.acquire("mutex", "wait=90&owner=nightly&container=app"), 200)
	a.equal([]string{held.Lock, held.State, held.Wait, held.Owner, held.Container}, []string{"mutex", "held", "1m30s", "nightly", "app"})
	a.equal(held.ValidForMs, storeValidity.Milliseconds())
	a.equal(held.Header.Get("Zklease-Token"), strconv.FormatInt(held.Token, 10))
	a.equal(a.get("/v1/leases/"+held.ID).Text, held.Text)
	a.equal(a.get("/v1/leases").Leases, []struct{ ID string }{{held.ID}})

	b.want(b.acquire("mutex", "wait=0"), 409, "busy", "pod-a", "nightly")
	b.want(b.release(held.ID), 404, "unknown_lease")

	a.want(a.release(held.ID), 204)
	a.want(a.release(held.ID), 404, "unknown_lease")
	a.want(a.get("/v1/leases/"+held.ID), 404, "unknown_lease")
	a.equal(a.get("/v1/leases").Text, `{"namespace":"default","leases":[]}`+"\n")
	if next := b.want(b.acquire("mutex", "wait=0"), 200); next.Token <= held.Token {
		t.Errorf("token %d came after %d", next.Token, held.Token)
	}
}

func TestOwnerConfersNothing(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.want(p.acquire("reentrant", "owner=MainThread"), 200)
	p.want(p.acquire("reentrant", "owner=MainThread&wait=0"), 409, "busy")
}

func TestTheBareIDIsOnlyForThoseWhoDoNotTakeJSON(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	id := p.want(p.acquire("mutex", "", "Accept", "text/plain"), 200).Text
	for accept, bare := range map[string]bool{
		"Text/Plain; charset=utf-8":         true,
		"text/plain, */*; q=0.01":           true,
		"*/*":                               false,
		"application/json, text/plain, */*": false,
		"text/plain, application/json, */*": false,
	} {
		if got := p.want(p.call("GET", "/v1/leases/"+id, "", "Accept", accept), 200); (got.Text == id) != bare {
			t.Errorf("Accept: %s gave %s", accept, got.Text)
		}
	}
}

func TestAWaitRunsOutOrItsCallerLeaves(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.want(p.acquire("mutex", ""), 200)
	began := time.Now()
	p.want(p.acquire("mutex", "wait=0.3"), 409, "busy", "wait=300ms")
	if waited := time.Since(began); waited < 300*time.Millisecond {
		t.Errorf("gave up after %v", waited)
	}

	for _, body := range []string{"", "owner=me", `{"owner":"me"}`} {
		ctx, hangUp := context.WithCancel(t.Context())
		gone := later(func() answer { return p.send(p.request(ctx, "POST", "/v1/locks/mutex/acquire", body)) })
		p.awaitOccupancy("mutex", 1, 1)
		hangUp()
		<-gone
		p.awaitOccupancy("mutex", 1, 0)
	}
}

func TestATTLThatRunsOutLosesTheLease(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	held := p.want(p.acquire("mutex", "ttl=100ms"), 200)
	if held.TTL != "100ms" || held.ValidForMs > 100 {
		t.Errorf("promised more than its ttl: %s", held.Text)
	}
	next := p.want(p.acquire("mutex", ""), 200)
	p.want(p.get("/v1/leases/"+held.ID), 410, "lease_lost", "ttl of 100ms")
	p.want(p.call("POST", "/v1/leases/"+held.ID+"/renew", ""), 410, "lease_lost")
	p.want(p.release(held.ID), 410, "lease_lost")
	p.want(p.get("/v1/leases/"+next.ID), 200)
}

func TestRenewRestartsTheTTL(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	held := p.want(p.acquire("mutex", "ttl=1h"), 200)
	testbed.Eventually(t, func() error {
		if left := p.get("/v1/leases/" + held.ID).ValidForMs; left > time.Hour.Milliseconds()-300 {
			return fmt.Errorf("%d ms are left", left)
		}
		return nil
	})
	sent := time.Now()
	renewed := p.want(p.call("POST", "/v1/leases/"+held.ID+"/renew", ""), 200)
	if renewed.ValidForMs+1 < (time.Hour-time.Since(sent)).Milliseconds() || renewed.Token != held.Token {
		t.Errorf("after a renewal: %s", renewed.Text)
	}
}

func TestAWatchBeatsAndEndsCleanlyAtRelease(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	held := p.want(p.acquire("mutex", ""), 200)
	p.open("GET", "/v1/leases/"+held.ID+"/watch", "").hangUp()
	watch := p.open("GET", "/v1/leases/"+held.ID+"/watch", "")
	p.equal(watch.next().Text, held.Text)
	p.equal(watch.next().Text, held.Text)

	p.want(p.release(held.ID), 204)
	if last, err := watch.end(); last.State != "released" || last.ValidForMs != 0 || !errors.Is(err, io.EOF) {
		t.Errorf("ended with %s and %v", last.Text, err)
	}
}

func TestAWatchIsAbortedAfterALoss(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	hold := p.open("POST", "/v1/locks/mutex/acquire", "hold=true")
	id := hold.next().ID
	watch := p.open("GET", "/v1/leases/"+id+"/watch", "")
	p.revoke(id, "an admin took it")
	for _, s := range []*stream{hold, watch} {
		last, err := s.end()
		if last.State != "lost" || last.Reason != "an admin took it" || last.ValidForMs != 0 || !errors.Is(err, io.ErrUnexpectedEOF) {
			t.Errorf("ended with %s and %v", last.Text, err)
		}
	}

	// That the sidecar cut the connection does not show that the holder has stopped.
	p.want(p.acquire("mutex", "wait=100ms"), 409, "busy")
	p.want(p.release(id), 410, "an admin took it")
	p.want(p.acquire("mutex", "wait=0"), 200)
}

func TestAHoldEndsWithItsConnectionOrARelease(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	hold := p.open("POST", "/v1/locks/mutex/acquire?hold=true", "")
	first := hold.next()
	p.equal(first.Hold, true)
	p.want(p.acquire("mutex", "wait=0"), 409, "busy")
	hold.hangUp()

	hold = p.open("POST", "/v1/acquire", `{"locks":["mutex","rw"],"hold":true}`)
	second := hold.next()
	p.want(p.get("/v1/leases/"+first.ID), 404)
	p.want(p.release(second.ID), 204)
	if last, err := hold.end(); last.State != "released" || !errors.Is(err, io.EOF) {
		t.Errorf("ended with %s and %v", last.Text, err)
	}
}

func TestARetryGetsTheSameLease(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	key := uuid.NewString()
	first := p.want(p.acquire("three", "wait=5&permits=2", "Idempotency-Key", key), 200)
	for _, spelling := range []string{key, strings.ToUpper(key), `"` + key + `"`} {
		p.equal(p.acquire("three", `{"permits":2,"wait":"5s"}`, "Idempotency-Key", spelling).ID, first.ID)
	}
	p.awaitOccupancy("three", 2, 0)
	p.want(p.acquire("three", "wait=5&permits=1", "Idempotency-Key", key), 400, "Idempotency-Key", "other options")
	p.want(p.acquire("mutex", "", "Idempotency-Key", "job-1"), 400, "Idempotency-Key", "UUID")
	p.want(p.acquire("mutex", "", "Idempotency-Key", ""), 400, "Idempotency-Key", "UUID")

	p.want(p.release(first.ID), 204)
	if again := p.want(p.acquire("three", "wait=5&permits=2", "Idempotency-Key", key), 200); again.ID == first.ID {
		t.Error("a released lease came back")
	}
}

func TestRetriesOfAWaitingRequestTakeOnePlace(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	held := p.want(p.acquire("mutex", ""), 200)
	key := uuid.NewString()
	retry := func() answer { return p.acquire("mutex", "", "Idempotency-Key", key) }
	first, second := later(retry), later(retry)
	p.awaitOccupancy("mutex", 1, 1)
	p.release(held.ID)
	p.equal(p.want(<-first, 200).ID, p.want(<-second, 200).ID)
}

func TestARetriedHoldLastsUntilItsLastConnectionCloses(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	key := uuid.NewString()
	first := p.open("POST", "/v1/locks/mutex/acquire", "hold=true", "Idempotency-Key", key)
	second := p.open("POST", "/v1/locks/mutex/acquire", "hold=true", "Idempotency-Key", key)
	p.equal(first.next().ID, second.next().ID)
	first.hangUp()
	p.equal(second.next().State, "held")
	second.hangUp()
	p.awaitOccupancy("mutex", 0, 0)
}

func TestReentryTakesAsManyReleasesAsAcquires(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	outer := p.want(p.acquire("reentrant", ""), 200)
	middle := p.want(p.acquire("reentrant", "reenter="+outer.ID), 200)
	inner := p.want(p.acquire("reentrant", "reenter="+middle.ID), 200)
	p.equal([]any{middle.Token, inner.Token, inner.Reenter}, []any{outer.Token, outer.Token, middle.ID})
	for _, held := range []answer{outer, inner, middle} {
		p.want(p.acquire("reentrant", "wait=0"), 409, "busy")
		p.want(p.release(held.ID), 204)
	}
	p.want(p.acquire("reentrant", "reenter="+outer.ID), 404, "unknown_lease")
	p.want(p.acquire("reentrant", "wait=0"), 200)
}

func TestReentryThatCannotWorkIsRefused(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	id := p.want(p.call("POST", "/v1/acquire", `{"locks":["mutex","three",{"name":"files","key":"a","mode":"read"}]}`), 200).ID
	p.want(p.acquire("mutex", "reenter="+id), 409, "would_deadlock", "ReentrantMutex")
	p.want(p.acquire("files", "key=a&reenter="+id), 409, "would_deadlock", "mode=read")
	p.want(p.acquire("three", "reenter="+id), 400, "reenter", "Semaphore")
	p.want(p.acquire("files", "key=b&mode=read&reenter="+id), 400, "reenter", "does not hold")
	p.want(p.acquire("files", "key=a&mode=read&reenter="+id), 200)
}

func TestADowngradeLetsReadersInAndKeepsWritersOut(t *testing.T) {
	t.Parallel()
	a := newPod(t)
	b := a.neighbor("pod-b")
	write := a.want(a.acquire("rw", ""), 200)
	reader := later(func() answer { return b.acquire("rw", "mode=read") })
	a.awaitOccupancy("rw", 1, 1)
	writer := later(func() answer { return b.acquire("rw", "mode=write") })
	a.awaitOccupancy("rw", 1, 2)

	read := a.want(a.acquire("rw", "mode=read&reenter="+write.ID), 200)
	a.awaitOccupancy("rw", 1, 2)
	a.want(a.release(write.ID), 204)
	b.want(b.release(b.want(<-reader, 200).ID), 204)
	a.awaitOccupancy("rw", 1, 1)
	a.want(a.release(read.ID), 204)
	b.want(<-writer, 200)
}
