package limits

import (
	"context"
	"encoding/json"
	"fmt"
	"log"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/test/testbed"
)

// zooKeeper has ZooKeeper's own limits, as an ensemble that zklease did not install would.
var zooKeeper *testbed.ZooKeeper

func TestMain(m *testing.M) {
	var err error
	if zooKeeper, err = testbed.StartZooKeeper(testbed.ZooKeeperOptions{}); err != nil {
		log.Fatal(err)
	}
	defer zooKeeper.Close()
	m.Run()
}

// declare publishes a lock that is named after the test.
func declare(t *testing.T, z *testbed.ZooKeeper, def lock.Definition) lock.Definition {
	t.Helper()
	def.Ref = lock.Ref{Namespace: "default", Name: fmt.Sprintf("%.20s-%s", strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), strings.ToLower(string(def.Type)))}
	z.Publish(t, def)
	return def
}

// pod is a sidecar whose traffic to ZooKeeper is counted.
type pod struct {
	*testbed.Sidecar
	link *testbed.Proxy
}

func newPod(t *testing.T, args ...string) pod {
	t.Helper()
	link := testbed.NewProxy(t, zooKeeper.ConnectString())
	return pod{testbed.NewSidecar(t, testbed.SidecarOptions{ZooKeeper: link.Addr(), Tick: zooKeeper.Tick, SessionTimeout: time.Minute, Args: args}), link}
}

// wantRead fails if the pods have read more than so many MB from ZooKeeper, in all.
func wantRead(t *testing.T, most float64, doing string, pods ...pod) {
	t.Helper()
	read := 0.0
	for _, p := range pods {
		read += float64(p.link.Carried(testbed.ToClient)) / 1e6
	}
	if t.Logf("%.1f MB read after %s", read, doing); read > most {
		t.Errorf("that is over %v MB", most)
	}
}

// crowd is many calls at once. They hang up when the test ends.
type crowd struct {
	replies chan testbed.Reply
	size    int
}

func gather(t *testing.T, size int, call func(ctx context.Context, i int) testbed.Reply) crowd {
	c := crowd{make(chan testbed.Reply, size), size}
	var calls sync.WaitGroup
	t.Cleanup(calls.Wait)
	for i := range size {
		calls.Go(func() { c.replies <- call(t.Context(), i) })
	}
	return c
}

func (c crowd) wantAll(t *testing.T, status int) {
	t.Helper()
	timeout := time.After(3 * testbed.Patience)
	for answered := range c.size {
		select {
		case reply := <-c.replies:
			testbed.Must(t, reply.Want(status))
		case <-timeout:
			t.Fatalf("only %d of %d were answered", answered, c.size)
		}
	}
}

// awaitNodes counts without a listing.
func awaitNodes(t *testing.T, z *testbed.ZooKeeper, parent string, count int) {
	t.Helper()
	session := z.Session(t)
	defer session.Close()
	testbed.Eventually(t, func() error {
		_, stat, err := session.Get(parent)
		if err == nil && int(stat.NumChildren) != count {
			return fmt.Errorf("%s has %d children, want %d", parent, stat.NumChildren, count)
		}
		return err
	})
}

func queueOf(def lock.Definition) string {
	return (&zkformat.Published{Definition: def, Path: zkformat.DefaultPath(def.Ref)}).Site("").Queue
}

type lockBody struct {
	Held, Waiting    int
	Approximate      bool
	Holders, Waiters []struct{ Key string }
}

func look(t *testing.T, api testbed.API, path string) (body lockBody) {
	t.Helper()
	testbed.Eventually(t, func() error { // A busy machine can make ZooKeeper late.
		reply := api.Call(t.Context(), http.MethodGet, "/v1/locks/"+path, "")
		if err := reply.Want(http.StatusOK); err != nil {
			return err
		}
		return json.Unmarshal([]byte(reply.Body), &body)
	})
	return body
}
