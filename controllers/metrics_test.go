package controllers_test

import (
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/zklease/zklease/test/testbed"
)

func TestMetricsFollowALockAndNameNoKey(tt *testing.T) {
	t := parallelTeam(tt)
	keyed := semaphore(2)
	keyed.Keyed = true
	t.declare("tenants", keyed)
	pod := t.sidecar("a")
	held := pod.MustAcquire(t, "tenants", "key=acme-corp", "permits=2")
	t.queue(pod, "tenants", "key=acme-corp")
	t.awaitCounts("tenants", 2, 1)

	scrape := func() string {
		return testbed.API{URL: "http://" + metricsAddress}.Call(t.Context(), http.MethodGet, "/metrics", "").Body
	}
	labels := `{lock="tenants",lock_namespace="` + t.namespace + `"} `
	for _, want := range []string{
		"leader 1", "zookeeper_connected 1", "token_elections_left 8191", `forced_releases_total \d+`, `freed_leases_total{ended="pod"} \d+`,
		"lock_ready" + labels + "1", "lock_permits" + labels + "2", "lock_held" + labels + "2", "lock_waiting" + labels + "1",
		"lock_suspect_holders" + labels + "0", "lock_oldest_holder_age_seconds" + labels + `\d{1,2}\.\d+`,
	} {
		testbed.Eventually(t, func() error {
			if !regexp.MustCompile("(?m)^zklease_operator_" + want + "$").MatchString(scrape()) {
				return fmt.Errorf("no metric matches %s", want)
			}
			return nil
		})
	}
	if strings.Contains(scrape(), "acme-corp") {
		t.Error("a key is in the metrics")
	}

	t.delete("tenants")
	t.awaitCounts("tenants", 2, 0)
	pod.MustRelease(t, held.ID)
	testbed.Eventually(t, func() error {
		if strings.Contains(scrape(), labels) {
			return fmt.Errorf("a deleted lock still has %s", labels)
		}
		return nil
	})
}
