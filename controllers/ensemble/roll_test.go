package ensemble

import (
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestWhichMemberIsReplacedNext(t *testing.T) {
	states := map[string]member{
		"old":         {outdated: true, ready: true, settled: true, mode: "follower"},
		"old-leader":  {outdated: true, ready: true, settled: true, mode: "leader"},
		"old-down":    {outdated: true, settled: true},
		"old-falling": {outdated: true},
		"old-cut-off": {outdated: true, ready: true, settled: true},
		"new":         {ready: true, settled: true, mode: "follower"},
		"new-leader":  {ready: true, settled: true, mode: "leader"},
		"new-joined":  {ready: true, mode: "follower"},
		"new-down":    {settled: true},
		"missing":     {},
	}
	for ensemble, want := range map[string]string{
		"old old old-leader":          "zklease-zookeeper-1",
		"old-leader old new":          "zklease-zookeeper-1",
		"new old-leader new":          "zklease-zookeeper-1",
		"new new-leader new":          "",
		"old-down old-leader old":     "zklease-zookeeper-0",
		"new-down old-down old-down":  "zklease-zookeeper-1",
		"missing old-leader old":      "zklease-zookeeper-0 is not in the quorum",
		"old-falling old-leader old":  "zklease-zookeeper-0 is not in the quorum",
		"old old-cut-off old-leader":  "zklease-zookeeper-1 is not in the quorum",
		"old old-leader new-down":     "zklease-zookeeper-2 is not in the quorum",
		"old old-leader new-joined":   "zklease-zookeeper-2 has only just joined the quorum",
		"new-down old old old-leader": "zklease-zookeeper-0 is not in the quorum",
	} {
		var members []member
		for i, state := range strings.Fields(ensemble) {
			m := states[state]
			m.pod = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: memberName(i)}}
			members = append(members, m)
		}
		got := ""
		if pod, err := nextToReplace(members); err != nil {
			got = err.Error()
		} else if pod != nil {
			got = pod.Name
		}
		if got != want {
			t.Errorf("%s: got %q, want %q", ensemble, got, want)
		}
	}
}
