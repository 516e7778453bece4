package plugin_test

import (
	"context"
	"encoding/json"
	"net/url"
	"strings"
	"testing"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
)

func TestStatusShowsHoldersQueueAndAges(t *testing.T) {
	t.Parallel()
	declare(t, "shop", "api", v1alpha1.DistributedLockSpec{Type: v1alpha1.Semaphore, Permits: new(int32(3))})
	declare(t, "shop", "orders", v1alpha1.DistributedLockSpec{Keyed: true})
	pod := stack.NewSidecar(t, testbed.SidecarOptions{Namespace: "shop", Pod: "web-0"})
	pod.MustAcquire(t, "api", "permits=3", "owner=sync")
	pod.MustAcquire(t, "orders", "key="+url.QueryEscape("\x1b[2J\n"))
	go pod.Acquire(t.Context(), "api")

	testbed.Eventually(t, func() error {
		return match(kubectl(t, "status", "-n", "shop"), `^LOCK +TYPE +PERMITS +HELD +WAITING +READY
api +Semaphore +3 +3 +1 +True
orders +Mutex +- +1 +0 +True

LOCK +STATE +POD +OWNER +KEY +PERMITS +AGE
api +holds +web-0 +sync +- +3 +\d+s
api +waits +web-0 +- +- +1 +\d+s
orders +holds +web-0 +- +"\\x1b\[2J\\n" +- +\d+s
$`)
	})
	testbed.Must(t, match(kubectl(t, "status", "-A"), `shop/api +Semaphore`))

	var report struct {
		Stale bool
		Locks []v1alpha1.DistributedLock
	}
	testbed.Must(t, json.Unmarshal([]byte(kubectl(t, "status", "distributedlock.zklease.dev/api", "-n", "shop", "-o", "json")), &report))
	if report.Stale || len(report.Locks) != 1 || report.Locks[0].Status.Holders[0].Owner != "sync" {
		t.Errorf("the JSON is %+v", report)
	}
}

func TestWatchPrintsEachChange(t *testing.T) {
	t.Parallel()
	declare(t, "watched", "db", v1alpha1.DistributedLockSpec{})
	declare(t, "watched", "other", v1alpha1.DistributedLockSpec{})
	ctx, interrupt := context.WithCancel(t.Context())
	var out screen
	ended := make(chan struct{})
	go func() {
		defer close(ended)
		execute(ctx, &out, "", "status", "db", "-n", "watched", "-w")
	}()
	testbed.Eventually(t, func() error { return match(out.String(), `db +Mutex +0`) })
	stack.NewSidecar(t, testbed.SidecarOptions{Namespace: "watched", Pod: "a"}).MustAcquire(t, "db")
	testbed.Eventually(t, func() error { return match(out.String(), `db +holds +a`) })
	interrupt()
	<-ended
	if text := out.String(); strings.Count(text, "---") != 1 || strings.Contains(text, "other") || strings.Contains(text, "error") {
		t.Errorf("one change printed:\n%s", text)
	}
}

func TestMistakesAreNamed(t *testing.T) {
	t.Parallel()
	declare(t, "typos", "db", v1alpha1.DistributedLockSpec{})
	declare(t, "typos", "orders", v1alpha1.DistributedLockSpec{Keyed: true})
	for args, want := range map[string]string{
		"status bd":                         `error: namespace typos has no lock "bd"`,
		"status -o yaml":                    "error: .*give json",
		"status -n empty":                   "No locks found in empty",
		"release db":                        "error: .*--holder POD",
		"release db --holder a":             "error: nothing was released",
		"release db --holder a --key k":     "error: .*leave --key out",
		"release orders --holder a":         "error: .*say which key",
		"release db --holder pod/a --yes":   "error: pod typos/a does not hold the lock",
		"release db --holder other/a --yes": "error: pod other/a does not hold the lock",
	} {
		if err := match(kubectl(t, append([]string{"-n", "typos"}, strings.Fields(args)...)...), want); err != nil {
			t.Errorf("%s: %v", args, err)
		}
	}
}

// It stops the operator that the others share, so it does not run beside them.
func TestStatusSaysWhenTheOperatorIsDown(t *testing.T) {
	declare(t, "stale", "db", v1alpha1.DistributedLockSpec{})
	fresh := func() error { return match(kubectl(t, "status", "-n", "stale"), "^LOCK") }
	testbed.Eventually(t, fresh)
	stack.Operator.Kill()
	testbed.Eventually(t, func() error {
		return match(kubectl(t, "status", "-n", "stale"), "^Warning: the operator is down.*stale")
	})
	testbed.Must(t, match(kubectl(t, "status", "-n", "stale", "-o", "json"), `"stale": true`))
	testbed.Must(t, match(kubectl(t, "release", "db", "-n", "stale", "--holder", "a", "--yes"), "error: the operator is down"))
	testbed.Must(t, stack.Operator.Start())
	testbed.Eventually(t, fresh)
}
