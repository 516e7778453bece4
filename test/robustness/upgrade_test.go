package robustness

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"net/http"
	"path/filepath"
	"reflect"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

// everyKind is a lock of every kind that the release had, with options that take all of it.
var everyKind = []struct {
	spec    spec
	options string
}{
	{spec{}, ""},
	{spec{Fairness: v1alpha1.FairnessStrict, SharedWith: []string{"guests"}}, ""},
	{spec{Type: v1alpha1.ReentrantMutex}, ""},
	{spec{Type: v1alpha1.ReadWrite}, "mode=write"},
	{semaphore(3), "permits=3"},
	{spec{Keyed: true}, "key=a/é"},
	{spec{Keyed: true, Type: v1alpha1.Semaphore, Permits: new(int32(2))}, "key=k&permits=2"},
	{spec{Access: v1alpha1.AccessOpen}, ""},
	{spec{Backend: v1alpha1.BackendRedis}, ""},
	{spec{Backend: v1alpha1.BackendRedis, Type: v1alpha1.ReentrantMutex, Keyed: true}, "key=a/é"},
}

// inherited is a lock that the release made, with a holder and a waiter that are its sidecars'.
type inherited struct {
	*v1alpha1.DistributedLock
	options    string
	held       testbed.Reply
	waiter     chan testbed.Reply
	definition []byte
	// listed is the lock as the release's sidecar showed it.
	listed listing
}

type listing struct {
	Type             string
	Permits          int
	Keyed            bool
	Fairness         string
	Holders, Waiters []lock.Occupant
}

func list(t *testing.T, p *pod, name string) (l listing) {
	t.Helper()
	reply := p.Call(t.Context(), http.MethodGet, "/v1/locks/"+name, "")
	testbed.Must(t, reply.Want(http.StatusOK))
	testbed.Must(t, json.Unmarshal([]byte(reply.Body), &l))
	return l
}

func TestUpgradeFromTheReleaseLosesNothing(t *testing.T) {
	t.Parallel()
	source, bin, err := testbed.BuildReleased()
	testbed.Must(t, err)
	c := &cluster{redis: testbed.NewRedis(t, testbed.RedisOptions{})}
	c.Stack = kube.NewStack(t, kube.StackOptions{
		Bin: bin, CRDs: filepath.Join(source, "config", "crd"),
		OperatorArgs: func(*testbed.ZooKeeper) []string { return []string{"--redis", c.redis.Addr} },
	})
	w := newWorld(t, c, 50*time.Millisecond)
	addPod := func(program string) *pod {
		p := w.addPod(testbed.SidecarOptions{SessionTimeout: longSession, Program: program})
		p.released = program == ""
		return p
	}
	holder, waiter := addPod(""), addPod("")
	var locks []*inherited
	for _, kind := range everyKind {
		locks = append(locks, w.inherit(kind.spec, kind.options, holder, waiter))
	}

	w.replaceOperator()
	program, err := testbed.Build("zklease")
	testbed.Must(t, err)
	newcomer := addPod(program)
	for len(w.pods) <= quietPod {
		addPod(program)
	}
	for _, l := range locks {
		w.checkReadWhole(l, newcomer)
	}

	w.checkKeptMeansFree(newcomer, holder)

	// The first two pods are the release's, and the habits pair each with the other and with new ones.
	w.runTraffic(rand.New(rand.NewPCG(*seedFlag, 0)), func(func()) { testbed.Must(t, testbed.Poll(w.hasServedEveryone)) })
	testbed.Must(t, w.history.Check(t.TempDir()))
	if lost := w.losses.Load(); lost > 0 {
		t.Errorf("%d leases were lost", lost)
	}

	for i, l := range locks {
		testbed.Must(t, holder.Look(t.Context(), l.held.ID).Want(http.StatusOK))
		wantWaiting(t, l.waiter)
		if i > 0 {
			holder.MustRelease(t, l.held.ID)
		} else {
			w.checkForcedRelease(l, holder)
		}
		second := awaitGrant(t, l.waiter)
		waiter.MustRelease(t, second.ID)
		third := newcomer.MustAcquire(t, l.Name, l.options)
		newcomer.MustRelease(t, third.ID)
		wantHigherToken(t, l.held, second)
		wantHigherToken(t, second, third)
	}
	w.checkNothingIsLeft()
	t.Logf("%d operations, of which %d took turns, and %d crashes", w.operations.Load(), w.turns.Load(), w.crashes.Load())
}

func (w *world) inherit(s spec, options string, holder, waiter *pod) *inherited {
	t := w.t
	l := &inherited{DistributedLock: declare(t, w.Stack, s), options: options, waiter: make(chan testbed.Reply, 1)}
	l.held = holder.MustAcquire(t, l.Name, options, "owner=first", "container=steady")
	go func() { l.waiter <- waiter.Acquire(t.Context(), l.Name, options, "owner=second") }()
	testbed.Eventually(t, func() error {
		if l.listed = list(t, holder, l.Name); len(l.listed.Waiters) != 1 {
			return fmt.Errorf("lock %s is %+v", l.Name, l.listed)
		}
		return nil
	})
	l.definition = w.storedDefinition(l)
	return l
}

func (w *world) storedDefinition(l *inherited) []byte {
	session := asOperator(w.t, w.Stack)
	defer session.Close()
	data, _, err := session.Get(zkformat.DefinitionPath(lock.Ref(client.ObjectKeyFromObject(l))))
	testbed.Must(w.t, err)
	return data
}

// replaceOperator does what helm upgrade does: the CRD first.
func (w *world) replaceOperator() {
	program, err := testbed.Build("zklease-operator")
	testbed.Must(w.t, err)
	testbed.Must(w.t, w.UpdateCRDs())
	w.Operator.Stop()
	w.Operator.Command[0] = program
	testbed.Must(w.t, w.Operator.Start())
}

func (w *world) checkReadWhole(l *inherited, newcomer *pod) {
	t, before := w.t, l.DeepCopy()
	testbed.Eventually(t, func() error {
		testbed.Must(t, w.AwaitReady(t.Context(), l.DistributedLock))
		// The release writes no such condition.
		if status := l.Status; meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionEnsembleSafe) == nil || len(status.Waiters) != 1 {
			return fmt.Errorf("the new operator has not reported on lock %s: %+v", l.Name, status)
		}
		return nil
	})
	if got, want := l.Status.Holders, l.listed.Holders[0]; len(got) != 1 || got[0].Pod != want.Pod || got[0].Owner != "first" || got[0].Key != want.Key ||
		l.Status.Waiters[0].Owner != "second" || l.Status.Path != before.Status.Path || !reflect.DeepEqual(l.Spec, before.Spec) {
		t.Errorf("lock %s is %+v with %+v, and was %+v with %+v", l.Name, l.Spec, l.Status, before.Spec, l.listed)
	}
	if now := w.storedDefinition(l); string(now) != string(l.definition) {
		t.Errorf("the definition went from %s to %s", l.definition, now)
	}
	if now := list(t, newcomer, l.Name); !reflect.DeepEqual(now, l.listed) {
		t.Errorf("a new sidecar shows %+v, and the release showed %+v", now, l.listed)
	}
}

func (w *world) checkForcedRelease(l *inherited, holder *pod) {
	t := w.t
	if told, err := w.forceRelease(l.DistributedLock, holder, ""); !told {
		t.Fatalf("the release's sidecar was not told to let go: %v", err)
	}
	testbed.Eventually(t, func() error { return holder.Look(t.Context(), l.held.ID).Want(http.StatusGone) })
	testbed.Must(t, holder.Release(t.Context(), l.held.ID).Want(http.StatusGone))
}

// hasServedEveryone fails until each pod has had more than one grant of every lock that it asks for.
func (w *world) hasServedEveryone() (err error) {
	const enough = 2
	w.served.Range(func(who, grants any) bool {
		if count := grants.(*atomic.Int64).Load(); count < enough {
			err = fmt.Errorf("%s has been granted %d times", who, count)
		}
		return err == nil
	})
	return err
}
