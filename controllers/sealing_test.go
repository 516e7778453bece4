package controllers_test

import (
	"errors"
	"fmt"
	"net/http"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

// shutOut fails unless the client can do nothing with any of the nodes.
func (z zooKeeper) shutOut(nodes ...string) error {
	for _, node := range nodes {
		_, _, read := z.Get(node)
		_, _, list := z.Children(node)
		_, create := z.Write(zksession.Create(node+"/x-lock-", nil, everyone, zk.FlagEphemeral|zk.FlagSequence))
		_, set := z.Write(zksession.Set(node, nil, -1))
		_, remove := z.Write(zksession.Delete(node, -1))
		for what, err := range map[string]error{"read": read, "list": list, "create": create, "set": set, "delete": remove, "set ACL": z.SetACL(node, everyone, -1)} {
			if !errors.Is(err, zk.ErrNoAuth) {
				return fmt.Errorf("%s on %s: %w", what, node, errors.Join(err, errors.New("it was not forbidden")))
			}
		}
	}
	return nil
}

// subtree lists a node and all that is under it.
func (z zooKeeper) subtree(node string) []string {
	names, _, err := z.Children(node)
	z.t.must(err)
	nodes := []string{node}
	for _, name := range names {
		nodes = append(nodes, z.subtree(node+"/"+name)...)
	}
	return nodes
}

func TestNamespacesAreSealed(tt *testing.T) {
	t := parallelTeam(tt)
	keyed := semaphore(1)
	keyed.Keyed = true
	t.declare("api", keyed)
	declared := t.declare("db", spec{Path: "/" + t.namespace}).Path
	pod := t.sidecar("a")
	pod.MustAcquire(t, "api", "key=k")
	pod.MustAcquire(t, "db")

	admin := t.connectAsAdmin()
	testbed.Eventually(t, func() error {
		if names, _, err := admin.Children(zkformat.MailboxesDir(t.namespace)); len(names) != 1 {
			return fmt.Errorf("the mailboxes are %v (%w)", names, err)
		}
		return nil
	})
	nodes := append(admin.subtree(zkformat.NamespaceDir(t.namespace)), admin.subtree(declared)...)
	for _, outsider := range []zooKeeper{t.connect(), newTeam(tt, stack).connectAsMember()} {
		t.must(outsider.shutOut(append(nodes, zkformat.Root, zkformat.Namespaces)...))
		for _, node := range []string{"/squat", "/zookeeper/squat", "/zookeeper/quota/zklease"} {
			if _, err := outsider.Write(zksession.Create(node, nil, everyone, 0)); !errors.Is(err, zk.ErrNoAuth) {
				t.Errorf("creating %s: %v", node, err)
			}
		}
	}
	if _, err := t.connectAsMember().Write(zksession.Set(zkformat.DefinitionPath(t.ref("api")), nil, -1)); !errors.Is(err, zk.ErrNoAuth) {
		t.Errorf("a pod changing a definition: %v", err)
	}
}

func TestSharingReachesAQueueInUseAndCanBeTakenBack(tt *testing.T) {
	t := parallelTeam(tt)
	guests := newTeam(tt, stack)
	path := t.declare("orders", spec{Keyed: true}).Path
	host, guest, theirs := t.sidecar("host"), guests.sidecar("guest"), "namespace="+t.namespace
	first := host.MustAcquire(t, "orders", "key=k")
	t.wantProblem(guest.Acquire(t.Context(), "orders", theirs, "key=k"), "unknown_lock")

	t.patch("orders", `{"spec":{"sharedWith":["`+guests.namespace+`"]}}`)
	t.awaitReason("orders", v1alpha1.ReasonPublished)
	waiter := t.queue(guest, "orders", theirs, "key=k")
	t.wantListed(t.awaitCounts("orders", 1, 1).Waiters, v1alpha1.Contender{Namespace: guests.namespace, Pod: "guest", Key: "k"})
	host.MustRelease(t, first.ID)
	held := <-waiter
	t.must(held.Want(http.StatusOK))

	kept := host.MustAcquire(t, "orders", "key=other")
	dropped, next := t.queue(guest, "orders", theirs, "key=other"), t.queue(host, "orders", "key=k")
	t.awaitCounts("orders", 2, 2)
	t.patch("orders", `{"spec":{"sharedWith":null}}`)
	t.wantProblem(<-dropped, "lock_deleted")
	t.awaitCounts("orders", 2, 1)
	t.wantProblem(guest.Acquire(t.Context(), "orders", theirs, "key=new"), "unknown_lock")
	outsider := guests.connectAsMember()
	if _, err := outsider.Write(zksession.Create(path+"/new", nil, everyone, 0)); !errors.Is(err, zk.ErrNoAuth) {
		t.Errorf("creating a key after the share has ended: %v", err)
	}

	guest.MustRelease(t, held.ID)
	t.must((<-next).Want(http.StatusOK))
	testbed.Eventually(t, func() error { _, _, err := outsider.Get(path); return wantError(err, zk.ErrNoAuth) })
	t.awaitCounts("orders", 2, 0)
	admin := t.connectAsAdmin()
	t.must(outsider.shutOut(append(admin.subtree(path), admin.subtree(zkformat.DefinitionPath(t.ref("orders")))...)...))
	host.MustRelease(t, kept.ID)
}

func wantError(got, want error) error {
	if errors.Is(got, want) {
		return nil
	}
	return errors.Join(fmt.Errorf("want the error %w", want), got)
}
