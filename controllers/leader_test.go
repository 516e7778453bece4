package controllers_test

import (
	"errors"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

func TestChangesOfLeader(tt *testing.T) {
	tt.Parallel()
	own := kube.NewStack(tt, kube.StackOptions{OperatorArgs: func(*testbed.ZooKeeper) []string { return []string{"--leader-elect", "--seal-root=false"} }})
	t := newTeam(tt, own)
	replica := func(args ...string) *testbed.Process {
		process := &testbed.Process{Command: slices.Concat(own.Operator.Command, args), Log: filepath.Join(t.TempDir(), "log")}
		t.must(process.Start())
		t.Cleanup(func() {
			process.Kill()
			t.must(process.Crashes())
		})
		return process
	}
	awaitLog := func(process *testbed.Process, text string) {
		testbed.Eventually(t, func() error {
			if !strings.Contains(process.Output(), text) {
				return errors.New(process.LogTail())
			}
			return nil
		})
	}
	t.declare("api", semaphore(1))
	t.must(t.connect().Ensure("/unsealed", everyone, nil))
	pod := t.sidecar("a")
	pod.MustAcquire(t, "api")

	standby := replica()
	awaitLog(standby, "started")
	t.declare("db", spec{})
	if strings.Contains(standby.Output(), "ZooKeeper") {
		t.Errorf("the standby went to ZooKeeper:\n%s", standby.Output())
	}
	own.Operator.Stop()
	awaitLog(standby, "serving")
	t.wantProblem(pod.Acquire(t.Context(), "api", "wait=0"), "busy")

	// A frozen leader does not know that its Lease has run out. Skipping the election saves waiting for that.
	standby.Freeze()
	t.patch("api", `{"spec":{"permits":5}}`)
	t.patch("api", `{"spec":{"permits":0}}`)
	successor := replica("--leader-elect=false")
	awaitLog(successor, "serving")
	t.awaitReason("api", v1alpha1.ReasonPublished)
	admin, definition := t.connectAsAdmin(), zkformat.DefinitionPath(t.ref("api"))
	_, before, err := admin.Get(definition)
	t.must(err)
	standby.Thaw()
	awaitLog(standby, "zklease-operator: ")
	if _, after, err := admin.Get(definition); err != nil || after.Mzxid != before.Mzxid || !successor.Running() {
		t.Errorf("the deposed leader wrote (%v), or ousted its successor:\n%s", err, successor.LogTail())
	}
}

func TestADeposedOperatorsWritesFail(tt *testing.T) {
	t := parallelTeam(tt)
	// A chroot of its own keeps this tree from the shared operator's.
	t.must(t.connectAsAdmin().Ensure("/"+t.namespace, everyone, nil))
	t.chroot = "/" + t.namespace
	takeOver := func(stillLeader func() error) (*zkadmin.Tree, error) {
		return zkadmin.TakeOver(t.connectAsAdmin().Session, zkadmin.Config{Key: stack.Key}, stillLeader)
	}
	publish := func(on *zkadmin.Tree, permits int, sharedWith ...string) error {
		definition := lock.Definition{Ref: t.ref("api"), UID: "1", Type: lock.Semaphore, Permits: permits}
		return on.Lock(t.ref("api")).Publish(&zkformat.Published{Definition: definition, Path: zkformat.DefaultPath(t.ref("api")), SharedWith: sharedWith})
	}
	elected := func() error { return nil }
	deposed, err := takeOver(elected)
	t.must(err)
	t.must(publish(deposed, 5))

	// Another is deposed between making sure that it leads and taking over.
	var successor *zkadmin.Tree
	_, err = takeOver(func() (err error) { successor, err = takeOver(elected); return err })
	t.must(wantError(err, zk.ErrBadVersion))
	t.must(publish(successor, 1))

	t.must(wantError(publish(deposed, 5), zk.ErrBadVersion))
	t.must(wantError(publish(deposed, 1, "guests"), zk.ErrBadVersion))
	_, err = deposed.Lock(t.ref("api")).Close("")
	t.must(wantError(err, zk.ErrBadVersion))
	if published, err := successor.Lock(t.ref("api")).Published(); err != nil || published.Permits != 1 || published.Closed {
		t.Errorf("the definition is %+v (%v)", published, err)
	}
}

func TestADeposedOperatorNeitherMakesNorPrunesNodes(tt *testing.T) {
	t := parallelTeam(tt)
	t.must(t.connectAsAdmin().Ensure("/"+t.namespace, everyone, nil))
	t.chroot = "/" + t.namespace
	admin := t.connectAsAdmin()
	takeOver := func() *zkadmin.Tree {
		tree, err := zkadmin.TakeOver(admin.Session, zkadmin.Config{Key: stack.Key}, func() error { return nil })
		t.must(err)
		return tree
	}
	define := func(name string) *zkformat.Published {
		return &zkformat.Published{Definition: lock.Definition{Ref: t.ref(name), UID: "1", Type: lock.Mutex, Keyed: true}, Path: zkformat.DefaultPath(t.ref(name))}
	}
	deposed, keys, fresh := takeOver(), define("keys"), define("fresh")
	nodes := deposed.Lock(keys.Ref)
	t.must(nodes.Publish(keys))
	admin.do(zksession.Create(keys.Path+"/unused", nil, keys.ACL, 0))
	_, err := nodes.Survey(keys)
	t.must(err)

	takeOver()
	t.must(wantError(nodes.Tidy(keys), zk.ErrBadVersion))
	admin.awaitNode(keys.Path + "/unused")
	t.must(wantError(deposed.Lock(fresh.Ref).Publish(fresh), zk.ErrBadVersion))
	admin.awaitMissing(fresh.Path)
}
