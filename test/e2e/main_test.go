//go:build e2e

// Package e2e tests the packaged chart with real pods. Run it with make e2e.
//
// Tests that disturb the installation run one at a time, and leave it working.
// The others call t.Parallel, so they run together afterwards.
package e2e

import (
	"fmt"
	"net/http"
	"os"
	"testing"
	"time"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/e2e/cluster"
	"github.com/zklease/zklease/test/testbed"
)

var kube *cluster.Cluster

func TestMain(m *testing.M) {
	var err error
	if kube, err = cluster.Connect(); err == nil {
		err = kube.Install(cluster.System)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	if m.Run() != 0 {
		fmt.Print(kube.Describe(cluster.System))
		os.Exit(1)
	}
}

// takeDB is shell that waits for a plain lease on the lock "db", and puts its id in $lease.
const takeDB = `lease=$(wget -qO- --header 'Accept: text/plain' --post-data container=$ZKLEASE_CONTAINER $ZKLEASE_URL/v1/locks/db/acquire); `

// withLock returns a new namespace that has the mutex "db".
func withLock(t *testing.T) *cluster.Namespace {
	t.Helper()
	namespace := kube.NewNamespace(t)
	namespace.Declare("db", v1alpha1.DistributedLockSpec{})
	return namespace
}

func awaitHolder(namespace *cluster.Namespace, pod string) {
	namespace.AwaitLock("db", func(status v1alpha1.DistributedLockStatus) bool {
		return len(status.Holders) == 1 && status.Holders[0].Pod == pod
	})
}

// queue has api wait for "db". The function that it returns waits for the grant.
func queue(t *testing.T, namespace *cluster.Namespace, api testbed.API) func() testbed.Reply {
	t.Helper()
	granted := make(chan testbed.Reply, 1)
	go func() { granted <- api.Acquire(t.Context(), "db", "wait="+cluster.Patience.String()) }()
	namespace.AwaitLock("db", func(status v1alpha1.DistributedLockStatus) bool { return status.Waiting == 1 })
	return func() testbed.Reply {
		t.Helper()
		reply := <-granted
		testbed.Must(t, reply.Want(http.StatusOK))
		return reply
	}
}

// mustStayTaken waits for "db" longer than the operator takes to free a lease, and wants no grant.
func mustStayTaken(t *testing.T, api testbed.API) {
	t.Helper()
	mustRefuse(t, api, http.StatusConflict, "db", "wait=5s")
}

// mustRefuse asks again only after a 503, which on a loaded node says that ZooKeeper was slow.
func mustRefuse(t *testing.T, api testbed.API, status int, lock string, options ...string) {
	t.Helper()
	var reply testbed.Reply
	testbed.Eventually(t, func() error {
		if reply = api.Acquire(t.Context(), lock, options...); reply.Status == http.StatusServiceUnavailable {
			return reply.Want(status)
		}
		return nil
	})
	testbed.Must(t, reply.Want(status))
}

func since(start time.Time, reply testbed.Reply) time.Duration {
	return reply.Received.Sub(start).Round(10 * time.Millisecond)
}
