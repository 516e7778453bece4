package lease_test

import (
	"errors"
	"flag"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"pgregory.net/rapid"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/lease"
)

// The command line can still choose other values.
func init() {
	_ = flag.Set("rapid.seed", "1")
	_ = flag.Set("rapid.checks", "400")
	_ = flag.Set("rapid.steps", "80")
}

func TestTablesAnswerAsTheModelDoes(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		rapid.SyncTest(t, func(t *rapid.T) {
			m := &machine{model: model{revoked: map[int64]bool{}}, cluster: newCluster()}
			m.tables = []*lease.Table{m.newTable("a"), m.newTable("b")}
			t.Repeat(rapid.StateMachineActions(m))
			for _, r := range m.records {
				m.release(t, r, r.pod)
			}
			m.Check(t)
		})
	})
}

// machine takes each step on real tables and on the model, in virtual time.
type machine struct {
	model
	*cluster
	tables []*lease.Table
}

var places = []lease.Want{{Ref: ref("rw"), Key: "a"}, {Ref: ref("reentrant")}, {Ref: ref("semaphore")}, {Ref: ref("mutex")}, {Ref: ref("rw"), Key: "b"}}

func drawWant(t *rapid.T, place lease.Want) lease.Want {
	switch place.Name {
	case "rw":
		place.Mode = rapid.SampledFrom([]lock.Mode{lock.Write, lock.Read}).Draw(t, "mode")
	case "semaphore":
		place.Permits = rapid.IntRange(1, permits+1).Draw(t, "permits")
	}
	return place
}

func drawOptions(t *rapid.T) lease.Options {
	return lease.Options{
		TTL:       rapid.SampledFrom([]time.Duration{0, validity / 2, 2 * validity}).Draw(t, "ttl"),
		Hold:      rapid.Bool().Draw(t, "hold"),
		Container: rapid.SampledFrom([]string{"app", "helper"}).Draw(t, "container"),
	}
}

// drawRecord favors recent leases, and now and then asks the wrong pod.
func (m *machine) drawRecord(t *rapid.T) (r *record, pod int) {
	if len(m.records) == 0 {
		m.acquire(t, 0, lease.Request{Locks: []lease.Want{drawWant(t, places[0])}, Options: lease.Options{Container: "app"}})
	}
	r = m.records[len(m.records)-1-rapid.IntRange(0, len(m.records)-1).Draw(t, "age")]
	if rapid.IntRange(0, 9).Draw(t, "stray") == 5 {
		return r, 1 - r.pod
	}
	return r, r.pod
}

func expect(t *rapid.T, got, want error) (succeeded bool) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got %v, want %v", got, want)
	}
	return got == nil
}

func expectLease(t *rapid.T, got lease.Lease, r *record) {
	t.Helper()
	if validFor := r.tell(); got.ID != r.ID || got.State != lease.Held || got.ValidFor != validFor || !slices.Equal(got.Locks, r.Locks) {
		t.Fatalf("got %+v, want %s on %v for %v", got, r.ID, r.Locks, validFor)
	}
}

// record notes a new lease, which should have the given tokens.
func (m *machine) record(t *rapid.T, pod int, request lease.Request, got lease.Lease, token func(i int) int64) {
	if slices.ContainsFunc(m.records, func(r *record) bool { return r.ID == got.ID }) {
		t.Fatalf("id %s was given before", got.ID)
	}
	r := &record{pod: pod, request: request, expires: time.Now().Add(request.TTL), keepsLocks: true, asked: time.Now(), connections: 1}
	r.ID, r.State, r.Options = got.ID, lease.Held, request.Options
	for i, want := range request.Locks {
		r.Locks = append(r.Locks, lease.Locked{Want: want, Token: token(i)})
	}
	m.records = append(m.records, r)
	expectLease(t, got, r)
}

func (m *machine) acquire(t *rapid.T, pod int, request lease.Request) {
	got, err := m.tables[pod].Acquire(t.Context(), request)
	switch first := m.heldUnderKey(pod, request.IdempotencyKey); {
	case first == nil:
		if expect(t, err, m.try(request.Locks)) {
			m.record(t, pod, request, *got, func(i int) int64 { return m.newestGrant(request.Locks[i]).Token() })
		}
	case first.request.Options == request.Options && slices.Equal(first.request.Locks, request.Locks):
		expect(t, err, nil)
		expectLease(t, *got, first)
		first.connections++
		first.asked = time.Now()
	default:
		expect(t, err, lock.ErrInvalid)
	}
}

func (m *machine) Acquire(t *rapid.T) {
	request := lease.Request{Options: drawOptions(t)}
	request.IdempotencyKey = rapid.SampledFrom([]string{"", "one", "two"}).Draw(t, "key")
	for _, place := range rapid.SliceOfNDistinct(rapid.SampledFrom(places), 1, 3, rapid.ID).Draw(t, "places") {
		request.Locks = append(request.Locks, drawWant(t, place))
	}
	m.acquire(t, rapid.IntRange(0, 1).Draw(t, "pod"), request)
}

func (m *machine) Retry(t *rapid.T) {
	if r, pod := m.drawRecord(t); r.Reenter == "" {
		m.acquire(t, pod, r.request)
	}
}

func (m *machine) Reenter(t *rapid.T) {
	outer, pod := m.drawRecord(t)
	place := rapid.SampledFrom(append(slices.Clone(outer.request.Locks), places[0])).Draw(t, "place")
	request := lease.Request{Locks: []lease.Want{drawWant(t, place)}, Options: drawOptions(t)}
	request.Reenter = outer.ID
	got, err := m.tables[pod].Acquire(t.Context(), request)
	token, want := outer.reenter(request.Locks[0])
	if outer.errorFor(pod) != nil {
		want = outer.errorFor(pod)
	} else {
		outer.lastCall = time.Now()
	}
	if expect(t, err, want) {
		m.record(t, pod, request, *got, func(int) int64 { return token })
	}
}

func (m *machine) Release(t *rapid.T) {
	r, pod := m.drawRecord(t)
	m.release(t, r, pod)
}

func (m *machine) release(t *rapid.T, r *record, pod int) {
	if expect(t, m.tables[pod].Release(r.ID), r.errorFor(pod)) {
		r.State = lease.Released
	}
	r.keepsLocks = r.keepsLocks && pod != r.pod
}

func (m *machine) Get(t *rapid.T) {
	r, pod := m.drawRecord(t)
	if got, err := m.tables[pod].Get(r.ID); expect(t, err, r.errorFor(pod)) {
		expectLease(t, got, r)
	}
}

func (m *machine) List(t *rapid.T) {
	pod := rapid.IntRange(0, 1).Draw(t, "pod")
	listed := m.tables[pod].List()
	for _, r := range m.records {
		if at := slices.IndexFunc(listed, func(l lease.Lease) bool { return l.ID == r.ID }); (at >= 0) != (r.errorFor(pod) == nil) {
			t.Fatalf("lease %s is %s, and its index in the list is %d", r.ID, r.State, at)
		} else if at >= 0 {
			expectLease(t, listed[at], r)
		}
	}
}

func (m *machine) Renew(t *rapid.T) {
	r, pod := m.drawRecord(t)
	if got, err := m.tables[pod].Renew(r.ID); expect(t, err, r.errorFor(pod)) {
		r.expires = time.Now().Add(r.TTL)
		expectLease(t, got, r)
	}
}

func (m *machine) HangUp(t *rapid.T) {
	r, _ := m.drawRecord(t)
	if r.Hold && r.connections > 0 {
		m.tables[r.pod].HangUp(r.ID)
		if r.connections--; r.connections == 0 && r.State == lease.Held {
			r.State = lease.Released
		}
	}
}

func (m *machine) TakeAway(t *rapid.T) {
	r, _ := m.drawRecord(t)
	switch by := rapid.SampledFrom([]string{"an admin", "a crash", "the store"}).Draw(t, "by"); by {
	case "an admin":
		revoke(m.tables[r.pod], r.ID, by)
		r.lose()
	case "a crash":
		crashed := rapid.SampledFrom([]time.Time{r.asked, time.Now()}).Draw(t, "after").Add(1)
		containers := lock.Containers{{Name: r.Container, DeadBefore: crashed}, {Name: "app"}, {Name: "helper"}}
		m.tables[r.pod].Reclaim(containers)
		m.crash(r.pod, r.Container, crashed)
	default:
		m.revoked[r.Locks[0].Token] = true
		m.revokeGrant(r.Locks[0].Token)
	}
}

func (m *machine) Wait(t *rapid.T) {
	time.Sleep(rapid.SampledFrom([]time.Duration{validity / 4, validity/2 - 1, 1, deliveryTime, validity}).Draw(t, "time"))
}

// Check looks at the store, since asking a table would prolong what it has promised.
func (m *machine) Check(t *rapid.T) {
	synctest.Wait()
	m.catchUp()
	for _, place := range places {
		got := m.occupancy(place)
		gotWritten := len(got.Holders) > 0 && got.Holders[0].Mode == lock.Write
		if used, written := m.usage(place); got.Held() != used || gotWritten != written || len(got.Waiters) > 0 {
			t.Fatalf("%v has %+v, want %d in use, and a writer: %v", place, got, used, written)
		}
	}
}
