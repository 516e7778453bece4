package controllers_test

import (
	"bytes"
	"fmt"
	"slices"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

func open(path string) spec { return spec{Path: path, Access: v1alpha1.AccessOpen} }

func TestTheEarlierClaimToAPathStays(tt *testing.T) {
	t := parallelTeam(tt)
	rivals, top := newTeam(tt, stack), "/"+t.namespace
	// The later locks follow at once, and come first by name.
	t.apply("z", spec{Path: top + "/a"})
	for name, path := range map[string]string{"equal": top + "/a", "inside": top + "/a/b", "around": top} {
		rivals.apply(name, spec{Path: path})
	}
	t.awaitReason("z", v1alpha1.ReasonPublished)
	for _, name := range []string{"equal", "inside", "around"} {
		if got := rivals.awaitReason(name, v1alpha1.ReasonPathConflict, t.namespace+"/z"); got.Path != "" {
			t.Errorf("%s claims to use %s", name, got.Path)
		}
	}
	rivals.awaitEvent("equal", v1alpha1.ReasonPathConflict, top+"/a")
	rivals.wantProblem(rivals.sidecar("a").Acquire(t.Context(), "equal"), "unknown_lock")
	rivals.declare("beside", spec{Path: top + "/ab"})

	rivals.delete("inside")
	rivals.delete("around")
	t.delete("z")
	rivals.awaitReason("equal", v1alpha1.ReasonPublished)
}

func TestNoPathLeadsIntoTheOwnTrees(tt *testing.T) {
	t := parallelTeam(tt)
	for i, path := range []string{t.declare("victim", spec{}).Path, zkformat.Root, "/zookeeper/quota"} {
		t.apply(fmt.Sprint("lock-", i), open(path))
		t.awaitReason(fmt.Sprint("lock-", i), v1alpha1.ReasonPathNotAllowed, "own tree")
	}
	t.declare("near", spec{Path: zkformat.Root + "-" + t.namespace})
}

func TestNoSealedLockLiesUnderWhatAnotherNamespaceLeftBehind(tt *testing.T) {
	t := parallelTeam(tt)
	earlier, top := newTeam(tt, stack), "/"+t.namespace
	earlier.declare("orders", spec{Path: top, Keyed: true})
	// A node that is no key's keeps the path from being removed.
	earlier.connectAsMember().do(zksession.Create(top+"/left.over", nil, everyone, 0))
	earlier.delete("orders")
	earlier.awaitGone("orders")

	t.apply("db", spec{Path: top + "/db"})
	t.awaitReason("db", v1alpha1.ReasonAccessMismatch, "others can delete the nodes under "+top)
	t.declare("deeper", spec{Path: top + "/own/db"})
}

func TestOnAnExistingEnsemble(t *testing.T) {
	t.Parallel()
	const chroot = "/apps/locks"
	existing := kube.NewStack(t, kube.StackOptions{OperatorArgs: func(z *testbed.ZooKeeper) []string {
		return []string{"--own-ensemble=false", "--allowed-paths", "/curator/, /legacy", "--zookeeper", z.ConnectString() + chroot}
	}})
	installer := newTeam(t, existing)
	installer.apply("early", spec{})
	installer.awaitReason("early", v1alpha1.ReasonZooKeeperUnavailable, "above the chroot")
	installer.connect().do(zksession.Create("/apps", nil, everyone, 0))

	run := func(name string, test func(t team, foreigner zooKeeper, path string)) {
		t.Run(name, func(tt *testing.T) {
			tt.Parallel()
			t := newTeam(tt, existing)
			t.chroot = chroot
			t.declare("anchor", open("/curator/anchor-"+t.namespace))
			test(t, t.connect(), "/curator/"+t.namespace)
		})
	}

	run("a path must be allowed and state its access", func(t team, _ zooKeeper, path string) {
		t.apply("outside", open("/curators"))
		t.apply("silent", spec{Path: path})
		t.awaitReason("outside", v1alpha1.ReasonPathNotAllowed, "/curator, /legacy")
		t.awaitReason("silent", v1alpha1.ReasonAccessRequired)
		t.patch("silent", `{"spec":{"access":"Namespace"}}`)
		if got := t.awaitReason("silent", v1alpha1.ReasonPublished); got.Path != chroot+path {
			t.Errorf("the path is %s", got.Path)
		}
		t.sidecar("a").MustAcquire(t, "silent")
		t.awaitCounts("silent", 1, 0)
	})

	run("foreign data is refused and left alone", func(t team, foreigner zooKeeper, path string) {
		create := func(node, data string) zksession.Op { return zksession.Create(path+node, []byte(data), everyone, 0) }
		foreigner.do(create("", ""), create("/data", "precious"), create("/children", ""), create("/children/config", ""),
			create("/keys", ""), create("/keys/k", "precious"), create("/mutex", ""), create("/mutex/"+zkformat.NewStem()+"lock-0000000000", ""))
		keyed, counted := open(path+"/keys"), open(path+"/mutex")
		keyed.Keyed, counted.Type, counted.Permits = true, v1alpha1.Semaphore, new(int32(1))
		before := len(foreigner.deletions(path))
		for name, spec := range map[string]spec{"data": open(path + "/data"), "children": open(path + "/children"), "keys": keyed, "counted": counted} {
			t.apply(name, spec)
			t.awaitReason(name, v1alpha1.ReasonForeignData, spec.Path)
			t.delete(name)
			t.awaitGone(name)
		}
		if data, _, err := foreigner.Get(path + "/data"); !bytes.Equal(data, []byte("precious")) || len(foreigner.deletions(path)) != before {
			t.Errorf("the foreign nodes were changed: %q, %v", data, err)
		}
	})

	run("a stray child suspends a lock until it has gone", func(t team, foreigner zooKeeper, path string) {
		t.declare("db", open(path))
		pod := t.sidecar("a")
		foreigner.do(zksession.Create(path+"/stray", nil, everyone, 0))
		t.awaitReason("db", v1alpha1.ReasonForeignData, "stray")
		t.wantProblem(pod.Acquire(t.Context(), "db", "wait=0"), "unknown_lock")
		foreigner.removeAll(path + "/stray")
		t.awaitGrant(pod, "db")
	})

	run("an ACL must fit the access", func(t team, foreigner zooKeeper, path string) {
		foreigner.do(zksession.Create(path, nil, everyone, 0), zksession.Create(path+"/loose", nil, everyone, 0),
			zksession.Create(path+"/tight", nil, zk.WorldACL(zk.PermRead|zk.PermAdmin), 0),
			zksession.Create(path+"/hidden", nil, zk.DigestACL(zk.PermAll, "some", "one"), 0))
		t.apply("loose", spec{Path: path + "/loose", Access: v1alpha1.AccessNamespace})
		t.apply("tight", open(path+"/tight"))
		t.apply("hidden", open(path+"/hidden"))
		t.awaitReason("loose", v1alpha1.ReasonAccessMismatch, "others can write")
		t.awaitReason("tight", v1alpha1.ReasonAccessMismatch, "keeps sidecars out")
		t.awaitReason("hidden", v1alpha1.ReasonAccessMismatch)
		t.must(foreigner.SetACL(path+"/tight", everyone, -1))
		t.awaitReason("tight", v1alpha1.ReasonPublished)
	})

	run("only our part of a foreign key is swept", func(t team, foreigner zooKeeper, path string) {
		keyed := open(path)
		keyed.Keyed, keyed.Type, keyed.Permits = true, v1alpha1.Semaphore, new(int32(2))
		t.declare("tenants", keyed)
		theirs := path + "/k/leases/" + zkformat.NewStem() + "lease-0000000000"
		foreigner.do(zksession.Create(path+"/k", nil, everyone, 0), zksession.Create(path+"/k/leases", nil, everyone, 0), zksession.Create(theirs, nil, everyone, 0))
		pod := t.sidecar("a")
		pod.MustAcquire(t, "tenants", "key=k")
		t.awaitCounts("tenants", 2, 0)
		// Killed, it cannot prune the key itself.
		pod.Kill()
		foreigner.removeAll(path + "/k/leases")
		foreigner.awaitMissing(path + "/k/locks")
		_, _, err := foreigner.Get(path + "/k")
		t.must(err)
	})

	run("a foreign client's nodes outlast the lock", func(t team, foreigner zooKeeper, path string) {
		foreigner.do(zksession.Create(path, nil, everyone, 0), zksession.Create(path+"/idle", nil, everyone, 0))
		keyed := open(path)
		keyed.Keyed = true
		t.declare("orders", keyed)
		t.delete("orders")
		t.awaitGone("orders")
		if acl, stat, err := foreigner.ACL(path); err != nil || !slices.Equal(acl, everyone) || stat.NumChildren != 1 {
			t.Errorf("the path has %v and %+v (%v)", acl, stat, err)
		}
	})
}
