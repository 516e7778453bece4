package robustness

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

// checkNothingIsLeft waits for the sessions of the dead to expire, but ends none itself: a node
// that a living sidecar has forgotten stays, and fails the test.
func (w *world) checkNothingIsLeft() {
	t := w.t
	tree := asOperator(t, w.Stack)
	defer tree.Close()
	for _, lock := range w.locks {
		if lock.Spec.Backend != v1alpha1.BackendRedis {
			w.sweepUpAfterCurator(tree, lock)
			awaitNodes(t, tree, lock, 0)
		}
	}
	server := redis.NewClient(&redis.Options{Addr: w.redis.Addr})
	defer server.Close()
	testbed.Eventually(t, func() error {
		keys, err := server.Keys(t.Context(), "*:lock:*").Result()
		tickets, ticketsErr := server.Keys(t.Context(), "*:tickets").Result()
		if len(keys)+len(tickets) > 0 {
			return fmt.Errorf("the Redis server still has %v and %v", keys, tickets)
		}
		return errors.Join(err, ticketsErr)
	})
	for _, p := range w.pods {
		p.awaitRest(t)
	}
	testbed.Must(t, w.Operator.Crashes())

	// Each client watches a few nodes of each lock, however many grants there have been.
	limit := int64(4 * (len(w.pods) + 1) * int(declared.Load()))
	testbed.Eventually(t, func() error {
		var watches int64
		for _, server := range w.ZooKeeper.Servers {
			count, err := server.Metric("zk_watch_count")
			if err != nil {
				return err
			}
			watches += count
		}
		if watches > limit {
			return fmt.Errorf("%d watches are left, want at most %d", watches, limit)
		}
		return nil
	})
}

func (w *world) checkNeighborsLeftNothing() {
	tree := asOperator(w.t, w.Stack)
	defer tree.Close()
	awaitNodes(w.t, tree, w.keys, 0)
	awaitNodes(w.t, tree, w.paused, 0)
	w.noisy.awaitRest(w.t)
}

func (p *pod) awaitRest(t *testing.T) {
	t.Helper()
	testbed.Must(t, p.Crashes())
	testbed.Eventually(t, func() error { return errors.Join(p.holdsNothing(t.Context()), p.hasFewGoroutines(t.Context())) })
}

// sweepUpAfterCurator deletes the nodes that Curator forgets when a connection breaks at a bad
// moment. Sidecars take one permit at a time of an open lock, so all their nodes have a note.
func (w *world) sweepUpAfterCurator(tree *zksession.Session, resource *v1alpha1.DistributedLock) {
	left, err := nodes(tree, resource)
	testbed.Must(w.t, err)
	for _, node := range left {
		data, _, err := tree.Get(node)
		if _, ours := lock.DecodeNote(data); err == nil && !ours && resource.Spec.Access == v1alpha1.AccessOpen {
			_, err := tree.Write(zksession.Delete(node, zksession.AnyVersion))
			w.t.Logf("deleting %s, which Curator at %s left behind: %v", node, data, err)
		}
	}
}

func (p *pod) holdsNothing(ctx context.Context) error {
	if reply := p.Call(ctx, http.MethodGet, "/v1/leases", ""); reply.Status != http.StatusOK || strings.Contains(reply.Body, `"id"`) {
		return fmt.Errorf("%s should hold nothing: %v", p.Pod, reply)
	}
	return nil
}

var goroutinesPattern = regexp.MustCompile(`(?m)^go_goroutines (\d+)$`)

func (p *pod) hasFewGoroutines(ctx context.Context) error {
	const most = 40
	testbed.CloseIdleConnections() // Each has a goroutine.
	reply := p.metrics.Call(ctx, http.MethodGet, "/metrics", "")
	match := goroutinesPattern.FindStringSubmatch(reply.Body)
	if match == nil {
		return fmt.Errorf("%s does not count its goroutines: %v", p.Pod, reply)
	}
	if count, _ := strconv.Atoi(match[1]); count > most {
		return fmt.Errorf("%s is idle with %d goroutines, want at most %d", p.Pod, count, most)
	}
	return nil
}
