package controllers_test

import (
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

func TestEnsembleThatSkipsACLsIsRefusedUntilThatIsAccepted(tt *testing.T) {
	tt.Parallel()
	t := newTeam(tt, kube.NewStack(tt, kube.StackOptions{ZooKeeper: testbed.ZooKeeperOptions{Settings: []string{"skipACL=yes"}}}))
	t.apply("db", spec{})
	t.awaitReason("db", v1alpha1.ReasonACLsSkipped, "acceptSkipACL")

	refusing := t.stack.Operator.Command
	t.restart(func() { t.stack.Operator.Command = slices.Concat(refusing, []string{"--accept-skip-acl"}) })
	safety := meta.FindStatusCondition(t.awaitReason("db", v1alpha1.ReasonPublished).Conditions, v1alpha1.ConditionEnsembleSafe)
	if safety.Status != metav1.ConditionFalse || safety.Reason != v1alpha1.ReasonACLsSkipped || !strings.Contains(safety.Message, "skipACL=yes") {
		t.Errorf("the condition is %+v", safety)
	}
	a := t.sidecar("a")
	held := t.awaitGrant(a, "db")

	// What was published before grants no more, and its holder keeps it.
	t.restart(func() { t.stack.Operator.Command = refusing })
	t.awaitReason("db", v1alpha1.ReasonACLsSkipped)
	a.MustRelease(t, held.ID)
	t.wantProblem(t.sidecar("b").Acquire(t.Context(), "db", "wait=0"), "unavailable")
}
