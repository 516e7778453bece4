package controllers_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

// crowd makes the nodes that a pod "crowd" would for that many places, on a session of its own.
func (t team) crowd(path string, count int, keyed bool) zooKeeper {
	t.Helper()
	member := t.connectAsMember()
	acl, _, err := t.connectAsAdmin().ACL(path)
	t.must(err)
	note := lock.Note{Pod: lock.Pod{Namespace: t.namespace, Name: "crowd"}, Callers: lock.Callers{Front: []lock.Caller{{Since: time.Now()}}}}.Encode()
	var ops []zksession.Op
	for i := range count {
		queue := path
		if keyed {
			queue += fmt.Sprintf("/key-%04d", i)
			ops = append(ops, zksession.Create(queue, nil, acl, 0))
		}
		ops = append(ops, zksession.Create(queue+"/"+zkformat.NewStem()+"lock-", note, acl, zk.FlagEphemeral|zk.FlagSequence))
	}
	for chunk := range slices.Chunk(ops, 200) {
		member.do(chunk...)
	}
	return member
}

func TestLockWithManyKeysIsSampledAndStillLookedAfter(tt *testing.T) {
	t := parallelTeam(tt)
	guest := newTeam(tt, stack)
	const keys = 2200
	path := t.declare("orders", spec{Keyed: true}).Path
	a := t.sidecar("a")
	oldest := a.MustAcquire(t, "orders", "key=zzz")
	crowd := t.crowd(path, keys, true)
	t.await("orders", func(s status) bool {
		return s.Held == keys+1 && s.Approximate && s.Holder == fmt.Sprintf("a +~%d", keys) && len(s.Holders) == v1alpha1.MaxListed
	})

	// Waiters count whichever page they are on.
	b := t.sidecar("b", "--session-timeout", "4s")
	for i := range 30 {
		t.queue(b, "orders", fmt.Sprintf("key=key-%04d", i*70))
	}
	t.awaitCounts("orders", keys+1, 30)
	b.Kill()

	newest := a.MustAcquire(t, "orders", "key=newest")
	request, err := json.Marshal(v1alpha1.ReleaseRequest{Pod: "a", Key: "newest", Expires: metav1.NewTime(time.Now().Add(testbed.Patience))})
	t.must(err)
	t.patch("orders", fmt.Sprintf(`{"metadata":{"annotations":{%q:%q}}}`, v1alpha1.ReleaseAnnotationPrefix+"1", request))
	testbed.Eventually(t, func() error { return a.Look(t.Context(), newest.ID).Want(http.StatusGone) })
	a.Release(t.Context(), newest.ID)

	t.patch("orders", fmt.Sprintf(`{"spec":{"sharedWith":[%q]}}`, guest.namespace))
	t.awaitReason("orders", v1alpha1.ReasonPublished)
	_, _, err = guest.connectAsMember().Children(path + "/zzz")
	t.must(err)

	// Its keys are left behind, as after a crash.
	crowd.Close()
	t.await("orders", func(s status) bool { return s.Held == 1 && !s.Approximate })
	t.connectAsAdmin().awaitMissing(path+"/key-0000", fmt.Sprintf("%s/key-%04d", path, keys-1))
	a.MustRelease(t, oldest.ID)
}

func TestLockWithManyKeysIsNotDeletedUnderAHolderThatNoSampleHas(tt *testing.T) {
	t := parallelTeam(tt)
	// Foreign clients' keys are not swept, and do not hold a deletion up, so only the holder does.
	path := t.declare("orders", spec{Keyed: true, Access: v1alpha1.AccessOpen, Path: "/" + t.namespace}).Path
	foreign := t.connect()
	for page := range 15 {
		var ops []zksession.Op
		for i := range 200 {
			ops = append(ops, zksession.Create(fmt.Sprintf("%s/key-%d-%d", path, page, i), nil, everyone, 0))
		}
		foreign.do(ops...)
	}
	t.await("orders", func(s status) bool { return s.Approximate })
	a := t.sidecar("a")
	held := a.MustAcquire(t, "orders", "key=ours")
	t.delete("orders")
	// By the time that a page has the holder, others have not.
	t.await("orders", func(s status) bool { return s.Conditions[0].Reason == v1alpha1.ReasonDeleting && len(s.Holders) == 1 })
	a.MustRelease(t, held.ID)
	t.awaitGone("orders")
}

// testSharingTakenBackMidway kills the operator, so it needs a stack of its own.
func testSharingTakenBackMidway(t team) {
	guest := newTeam(t.T, t.stack)
	path := t.declare("orders", spec{Keyed: true}).Path
	crowd, intruder := t.crowd(path, 1200, true), guest.connectAsMember()
	t.patch("orders", fmt.Sprintf(`{"spec":{"sharedWith":[%q]}}`, guest.namespace))
	intruder.awaitNode(path + "/key-0000")
	t.restart(func() { t.patch("orders", `{"spec":{"sharedWith":null}}`) })
	t.awaitReason("orders", v1alpha1.ReasonPublished)
	if _, _, err := intruder.Get(path + "/key-0000"); !errors.Is(err, zk.ErrNoAuth) {
		t.Errorf("the guest reads a key with %v", err)
	}
	crowd.Close()
	t.delete("orders")
	t.awaitGone("orders")
}

func TestLongQueueIsCountedBeyondWhatIsRead(tt *testing.T) {
	t := parallelTeam(tt)
	crowd := t.crowd(t.declare("db", spec{}).Path, 2500, false)
	if s := t.awaitCounts("db", 1, 2499); !s.Approximate || s.Holder != "crowd" || len(s.Waiters) != v1alpha1.MaxListed {
		t.Errorf("the status is %+v", s)
	}
	crowd.Close()
	t.await("db", func(s status) bool { return s.Held+s.Waiting == 0 && !s.Approximate })
}
