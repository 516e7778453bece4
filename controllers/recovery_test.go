package controllers_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/state"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

// restart stops the operator, lets something happen, and starts it again.
func (t team) restart(meanwhile func()) {
	t.Helper()
	t.stack.Operator.Kill()
	meanwhile()
	t.must(t.stack.Operator.Start())
}

func (t team) editState(stringData string) {
	t.Helper()
	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: kube.OperatorNamespace, Name: state.SecretName}}
	t.must(t.stack.Client.Patch(t.Context(), secret, client.RawPatch(types.MergePatchType, []byte(`{"stringData":`+stringData+`}`))))
}

func TestRecovery(t *testing.T) {
	t.Parallel()
	const longestSession = 5 * time.Second
	own := kube.NewStack(t, kube.StackOptions{ZooKeeper: testbed.ZooKeeperOptions{MaxSession: longestSession}})
	run := func(name string, test func(t team)) { t.Run(name, func(t *testing.T) { test(newTeam(t, own)) }) }

	run("sharing that is taken back midway leaves no rights", testSharingTakenBackMidway)
	run("a restart catches up with what it missed", func(t team) {
		t.declare("orphan", spec{})
		loosened := t.declare("loosened", spec{}).Path
		admin := t.connectAsAdmin()
		t.restart(func() {
			t.patch("orphan", `{"metadata":{"finalizers":null}}`)
			t.delete("orphan")
			t.apply("z-first", spec{Path: "/contested"})
			t.apply("a-second", spec{Path: "/contested/too"})
			t.must(admin.SetACL(loosened, everyone, -1))
			admin.removeAll(zkformat.Serving)
		})
		admin.awaitNode(zkformat.Serving)
		_, _, err := admin.Get(zkformat.DefinitionPath(t.ref("z-first")))
		t.must(err)
		admin.awaitMissing(zkformat.DefinitionPath(t.ref("orphan")), zkformat.DefaultPath(t.ref("orphan")))
		t.awaitReason("a-second", v1alpha1.ReasonPathConflict)
		t.must(t.connect().shutOut(loosened))

		admin.removeAll(zkformat.Serving)
		admin.awaitNode(zkformat.Serving)
	})

	run("a namespace with no locks leaves nothing", func(t team) {
		t.declare("db", spec{})
		t.delete("db")
		t.awaitGone("db")
		t.restart(func() {})
		t.connectAsAdmin().awaitMissing(zkformat.NamespaceDir(t.namespace))
	})

	run("an outage shows in status", func(t team) {
		t.declare("db", spec{})
		own.ZooKeeper.Kill()
		t.apply("new", spec{})
		for _, name := range []string{"db", "new"} {
			t.awaitReason(name, v1alpha1.ReasonZooKeeperUnavailable, own.ZooKeeper.ConnectString())
		}
		t.must(own.ZooKeeper.Start())
		t.awaitReason("db", v1alpha1.ReasonPublished)
		t.awaitReason("new", v1alpha1.ReasonPublished)
	})

	run("lost data is waited out, across a restart too", func(t team) {
		t.declare("db", spec{})
		held := t.sidecar("old").MustAcquire(t, "db")
		t.must(own.ZooKeeper.Wipe())
		t.must(own.ZooKeeper.Start())
		pod := t.sidecar("new")
		t.awaitReason("db", v1alpha1.ReasonRecovering)
		restarted := time.Now()
		t.restart(func() {})
		t.must(pod.Acquire(t.Context(), "db", "wait=0").Want(http.StatusServiceUnavailable))
		if next := t.awaitGrant(pod, "db"); next.Token <= held.Token || next.Received.Sub(restarted) < longestSession {
			t.Errorf("the token went from %d to %d after %v", held.Token, next.Token, next.Received.Sub(restarted))
		}
	})

	run("the bump after a restored backup raises tokens", func(t team) {
		t.declare("db", spec{})
		pod := t.sidecar("a")
		before := pod.MustAcquire(t, "db")
		pod.MustRelease(t, before.ID)
		t.restart(func() { t.editState(`{"tree":"restored"}`) })
		t.awaitReason("db", v1alpha1.ReasonRecovering)
		const oneEpoch = 1 << 40
		if after := t.awaitGrant(pod, "db"); after.Token < before.Token+oneEpoch {
			t.Errorf("the token went from %d to %d", before.Token, after.Token)
		}
	})

	run("a Secret from an old backup does not lower tokens", func(t team) {
		t.restart(func() { t.editState(`{"tokenOffset":"1000"}`) })
		t.declare("db", spec{})
		pod := t.sidecar("a")
		before := pod.MustAcquire(t, "db")
		t.restart(func() { t.editState(`{"tokenOffset":"0"}`) })
		// Only a new lock is sure to have been published since the restart.
		t.declare("later", spec{})
		if after := pod.MustAcquire(t, "later"); after.Token <= before.Token {
			t.Errorf("the token went from %d to %d", before.Token, after.Token)
		}
	})

	run("another installation's root is refused", func(t team) {
		t.declare("db", spec{})
		admin := t.connectAsAdmin()
		_, before, err := admin.Get(zkformat.Root)
		t.must(err)
		t.restart(func() { t.editState(`{"key":"not the key that made this tree"}`) })
		t.awaitReason("db", v1alpha1.ReasonForeignRoot, state.SecretName)
		admin.do(zksession.Check(zkformat.Root, before.Version))

		t.must(admin.SetACL(zkformat.Root, zk.WorldACL(zk.PermAll), -1))
		t.apply("later", spec{})
		t.awaitReason("later", v1alpha1.ReasonForeignRoot)
	})
}
