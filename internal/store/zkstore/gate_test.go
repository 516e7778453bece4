package zkstore_test

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

// stall puts a ticket in the gate that never moves.
func (tr *tree) stall(name string) (path string) {
	tr.Helper()
	site := tr.Site("")
	testbed.Must(tr, errors.Join(tr.admin.Ensure(site.Queue, anyone, anyone), tr.admin.Ensure(site.Leases, anyone, anyone)))
	made, err := tr.admin.Write(zksession.Create(site.Queue+"/"+name, nil, anyone, zk.FlagEphemeral|zk.FlagSequence))
	testbed.Must(tr, err)
	return made[0].Path
}

func TestATicketLeavesTheGateBesideOneAheadButSparesItsPermits(t *testing.T) {
	p := newTree(t, lock.Definition{Type: lock.Semaphore, Permits: 3}).newPod("a")
	ahead := p.stall(zkformat.GateTicketName(zkformat.NewStem(), 2))
	p.mustAcquire(lock.Claim{Permits: 1})
	if _, err := p.acquire(t.Context(), lock.Claim{Permits: 1, Deadline: time.Now()}); !errors.Is(err, lock.ErrBusy) {
		t.Fatalf("got %v, want busy", err)
	}
	waiter := p.queue(lock.Claim{Permits: 1})
	p.awaitChildren(p.Site("").Queue, 2)
	p.delete(ahead)
	_, err := waiter()
	testbed.Must(t, err)
}

func TestNoTicketPassesOneThatDoesNotSayWhatItWants(t *testing.T) {
	p := newTree(t, lock.Definition{Type: lock.Semaphore, Permits: 100}).newPod("a")
	foreign := p.stall(zkformat.NewStem() + "lock-")
	if _, err := p.acquire(t.Context(), lock.Claim{Permits: 1, Deadline: time.Now()}); !errors.Is(err, lock.ErrBusy) {
		t.Fatalf("got %v, want busy", err)
	}
	p.delete(foreign)
	p.mustAcquire(lock.Claim{Permits: 1})
}

func TestTicketsMadeInOneWriteHaveRisingTokensEvenIfItsReplyIsLost(t *testing.T) {
	for _, loseReply := range []bool{false, true} {
		t.Run("", func(t *testing.T) {
			const callers = 5
			tr := newTree(t, lock.Definition{Type: lock.Mutex})
			p, holder := tr.newPod("a"), tr.newPod("b").mustAcquire(lock.Claim{})
			_, err := p.Definition(t.Context(), p.Ref)
			testbed.Must(t, err)

			// The others arrive while the first has no answer.
			p.link.Stall(testbed.ToClient)
			grants := make(chan lock.Grant)
			for i := range callers {
				callers := &lock.Callers{Front: []lock.Caller{{Owner: []string{"first", "later"}[min(i, 1)]}}}
				outcome := p.queue(lock.Claim{Riders: 1, Callers: func() *lock.Callers { return callers }})
				go func() {
					grant, _ := outcome()
					grants <- grant
				}()
				tr.awaitChildren(tr.Path, 2)
			}
			if p.link.Heal(); loseReply {
				p.link.LoseReply("later")
			}
			tr.awaitChildren(tr.Path, 1+callers)

			var writes []int64
			for last := holder; len(writes) < callers; {
				testbed.Must(t, last.Release(t.Context()))
				next := <-grants
				if next == nil || next.Token() < last.Token()+int64(last.Tokens()) {
					t.Fatalf("%v follows the %d tokens from %d", next, last.Tokens(), last.Token())
				}
				last, writes = next, append(writes, next.Token()/lock.TokensPerGrant)
			}
			if len(slices.Compact(writes)) == callers {
				t.Error("each ticket took a write of its own")
			}
		})
	}
}

func TestTriesAreBusyBehindWhatShouldHaveGoneButStays(t *testing.T) {
	for name, stay := range map[string]func(*pod){
		"an idle permit": func(p *pod) {
			idle := &lock.Callers{MayIdle: true}
			p.tree.newPod("dead").mustAcquire(lock.Claim{Permits: 3, Callers: func() *lock.Callers { return idle }})
		},
		"a barrier, and the pod's own waiter": func(p *pod) {
			p.stall(zkformat.NewStem() + "lock-")
			p.queue(lock.Claim{Permits: 1})
			p.awaitChildren(p.Site("").Queue, 2)
		},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTree(t, lock.Definition{Type: lock.Semaphore, Permits: 3}).newPod("a")
			stay(p)
			first := make(chan error, 1)
			try := func() error {
				_, err := p.acquire(t.Context(), lock.Claim{Permits: 1, Deadline: time.Now()})
				return err
			}
			go func() { first <- try() }()
			// Later tries must not give it more time.
			for later := time.Tick(100 * time.Millisecond); ; {
				select {
				case <-later:
					go func() { _ = try() }()
				case err := <-first:
					if !errors.Is(err, lock.ErrBusy) {
						t.Fatalf("got %v, want busy", err)
					}
					return
				}
			}
		})
	}
}

func TestATryDoesNotOutwaitItsOwnPodsWaiters(t *testing.T) {
	for name, c := range map[string]struct {
		def         lock.Definition
		others, try lock.Claim
	}{
		"semaphore": {lock.Definition{Type: lock.Semaphore, Permits: 1}, lock.Claim{Permits: 1}, lock.Claim{Permits: 1}},
		"reader":    {lock.Definition{Type: lock.ReadWrite}, lock.Claim{Mode: lock.Write}, lock.Claim{Mode: lock.Read}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newTree(t, c.def).newPod("a")
			idle := &lock.Callers{MayIdle: true}
			c.others.Callers = func() *lock.Callers { return idle }
			p.mustAcquire(c.others)
			p.queue(c.others)
			p.awaitChildren(p.Site("").Queue, map[string]int{"semaphore": 1, "reader": 2}[name])
			// An outwaiting try that runs out of time is not told that the lock is busy.
			ctx, cancel := context.WithTimeout(t.Context(), lock.IdleGrace*9/10)
			defer cancel()
			c.try.Deadline = time.Now()
			if _, err := p.acquire(ctx, c.try); !errors.Is(err, lock.ErrBusy) {
				t.Fatalf("got %v, want busy", err)
			}
		})
	}
}
