package controllers_test

import (
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

func (t team) wantListed(got []v1alpha1.Contender, want ...v1alpha1.Contender) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.IgnoreFields(v1alpha1.Contender{}, "Since")); diff != "" {
		t.Error(diff)
	}
	for _, contender := range got {
		if age := time.Since(contender.Since.Time); age < 0 || age > 5*testbed.Patience {
			t.Errorf("%s is there since %v", contender.Who(), contender.Since)
		}
	}
}

func TestStatusShowsHoldersAndWaiters(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("index", spec{Type: v1alpha1.ReadWrite, Keyed: true})
	a, b := t.sidecar("a"), t.sidecar("b")
	first := a.MustAcquire(t, "index", "key=größe/1", "mode=read", "owner=report")
	second := b.MustAcquire(t, "index", "key=größe/1", "mode=read")
	writer := t.queue(b, "index", "key=größe/1", "owner=import")

	got := t.awaitCounts("index", 2, 1)
	t.wantListed(got.Holders,
		v1alpha1.Contender{Pod: "a", Owner: "report", Key: "größe/1", Mode: "read"},
		v1alpha1.Contender{Pod: "b", Key: "größe/1", Mode: "read"})
	t.wantListed(got.Waiters, v1alpha1.Contender{Pod: "b", Owner: "import", Key: "größe/1", Mode: "write"})
	if got.Holder != "a +1" {
		t.Errorf("the holder is %q", got.Holder)
	}

	a.MustRelease(t, first.ID)
	b.MustRelease(t, second.ID)
	t.await("index", func(s status) bool { return s.Holder == "b" && s.Holders[0].Mode == "write" && s.Waiting == 0 })
	b.MustRelease(t, (<-writer).ID)
	t.await("index", func(s status) bool { return s.Held == 0 && s.Holder == "" && s.Holders == nil })
}

func TestStatusCountsAllAndListsTheOldest(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("api", semaphore(100))
	pod := t.sidecar("a")
	var want []v1alpha1.Contender
	for i := range 25 {
		pod.MustAcquire(t, "api", "permits=2", fmt.Sprint("owner=", i))
		want = append(want, v1alpha1.Contender{Pod: "a", Owner: fmt.Sprint(i), Permits: 2})
	}
	t.wantListed(t.awaitCounts("api", 50, 0).Holders, want[:v1alpha1.MaxListed]...)
}

func TestStatusShowsForeignClients(tt *testing.T) {
	t := parallelTeam(tt)
	path := t.declare("open", spec{Path: "/" + t.namespace, Access: v1alpha1.AccessOpen}).Path
	foreigner := t.connect()
	for _, acl := range [][]zk.ACL{everyone, zk.DigestACL(zk.PermAll, "hidden", "from all")} {
		foreigner.do(zksession.Create(path+"/"+zkformat.NewStem()+"lock-", []byte("10.0.0.7"), acl, zk.FlagEphemeral|zk.FlagSequence))
	}
	got := t.awaitCounts("open", 1, 1)
	t.wantListed(got.Holders, v1alpha1.Contender{Foreign: true, Owner: "10.0.0.7"})
	t.wantListed(got.Waiters, v1alpha1.Contender{Foreign: true})

	// They do not hold up a deletion, and it does not touch them.
	t.delete("open")
	t.awaitGone("open")
	if names, _, err := foreigner.Children(path); len(names) != 2 {
		t.Errorf("left are %v (%v)", names, err)
	}
}

func TestAHotLocksStatusIsWrittenAtMostOnceASecond(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("hot", spec{Fairness: v1alpha1.FairnessStrict})
	pod := t.sidecar("a")
	began := time.Now()
	changes, err := stack.Client.Watch(t.Context(), &v1alpha1.DistributedLockList{}, client.InNamespace(t.namespace))
	t.must(err)
	defer changes.Stop()
	<-changes.ResultChan()

	done := make(chan struct{})
	var workers sync.WaitGroup
	for worker := range 3 {
		workers.Go(func() {
			for turn := 0; ; turn++ {
				select {
				case <-done:
					return
				case <-time.After(10 * time.Millisecond):
				}
				held := pod.Acquire(t.Context(), "hot", fmt.Sprint("owner=", worker, "-", turn))
				time.Sleep(10 * time.Millisecond)
				if err := pod.Release(t.Context(), held.ID).Want(http.StatusNoContent); err != nil {
					t.Error(err)
					return
				}
			}
		})
	}
	var versions []string
	for range 4 {
		select {
		case change := <-changes.ResultChan():
			versions = append(versions, change.Object.(client.Object).GetResourceVersion())
		case <-time.After(testbed.Patience):
		}
	}
	took := time.Since(began)
	close(done)
	workers.Wait()
	if len(slices.Compact(versions)) != 4 || took < 3*time.Second {
		t.Errorf("the status was written as %v in %v", versions, took)
	}
	t.awaitCounts("hot", 0, 0)
}

func TestKubectlGetShowsTheHolder(tt *testing.T) {
	t := parallelTeam(tt)
	t.declare("api", semaphore(3))
	t.sidecar("sync-0").MustAcquire(t, "api", "permits=2")
	t.awaitCounts("api", 2, 0)
	kubectl, err := testbed.Tool("bin/kubectl")
	t.must(err)
	table, err := exec.Command(kubectl, "--kubeconfig", stack.Kubeconfig, "--cache-dir", t.TempDir(), "-n", t.namespace, "get", "dlock").CombinedOutput()
	const want = "NAME TYPE PERMITS HELD WAITING HOLDER READY AGE api Semaphore 3 2 0 sync-0 True "
	if err != nil || !strings.HasPrefix(strings.Join(strings.Fields(string(table)), " "), want) {
		t.Errorf("kubectl printed (%v):\n%s", err, table)
	}
}
