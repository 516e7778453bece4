package limits

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/google/uuid"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

const maxPathBytes = 800 << 10

func longKey() string { return uuid.NewString() + strings.Repeat("é", 110) }

// fill asks until it is refused, and returns the leases that it got.
func fill(t *testing.T, api testbed.API, route string, body func() string) (ids []string) {
	t.Helper()
	for len(ids) < 2000 {
		reply := api.Call(t.Context(), http.MethodPost, route, body())
		if reply.Code == "too_many" && strings.Contains(reply.Body, "800 KiB of ZooKeeper paths") {
			return ids
		}
		testbed.Must(t, reply.Want(http.StatusOK))
		ids = append(ids, reply.ID)
	}
	t.Fatal("it was never refused")
	return nil
}

// sessionBytes is the size of the record that would end the sessions, by the server's own list of their nodes.
func sessionBytes(t *testing.T, under string) (bytes int) {
	t.Helper()
	dump, err := zooKeeper.Servers[0].Ask("dump")
	testbed.Must(t, err)
	for line := range strings.Lines(dump) {
		if node := strings.TrimSpace(line); strings.HasPrefix(node, under+"/") {
			bytes += 4 + len(node)
		}
	}
	return bytes
}

func TestSessionStaysWithinItsPathsWhateverItHolds(t *testing.T) {
	keys := declare(t, zooKeeper, lock.Definition{Type: lock.Mutex, Keyed: true, Strict: true})
	pools := declare(t, zooKeeper, lock.Definition{Type: lock.Semaphore, Permits: 1000, Keyed: true, Strict: true})
	p := newPod(t)
	for name, kind := range map[string]struct {
		def   lock.Definition
		route string
		body  func() string
	}{
		"long keys": {keys, "/v1/locks/" + keys.Name + "/acquire", func() string { return "key=" + url.QueryEscape(longKey()) }},
		"permits":   {pools, "/v1/locks/" + pools.Name + "/acquire", func() string { return "permits=500&key=" + uuid.NewString() }},
		"multi-locks": {keys, "/v1/acquire", func() string {
			var locks []string
			for range 32 {
				locks = append(locks, fmt.Sprintf(`{"name":%q,"key":%q}`, keys.Name, longKey()))
			}
			return `{"locks":[` + strings.Join(locks, ",") + `]}`
		}},
	} {
		ids := fill(t, p.API, kind.route, kind.body)
		// That the second kind gets as far shows that the first gave all of it back.
		if bytes := sessionBytes(t, zkformat.DefaultPath(kind.def.Ref)); bytes > maxPathBytes || bytes < maxPathBytes*85/100 {
			t.Errorf("%s: refused at %d bytes of paths, want just under %d", name, bytes, maxPathBytes)
		}
		for _, id := range ids {
			p.MustRelease(t, id)
		}
	}

	// All or none is settled before anything is queued for.
	p.MustAcquire(t, keys.Name, "key=taken")
	huge := fmt.Sprintf(`{"locks":[{"name":%q,"key":"taken"},{"name":%q,"key":%q,"permits":1000},{"name":%[2]q,"key":%[4]q,"permits":1000}]}`,
		keys.Name, pools.Name, longKey(), longKey())
	if reply := p.Call(t.Context(), http.MethodPost, "/v1/acquire", huge); reply.Code != "too_many" || !strings.Contains(reply.Body, "fewer permits") {
		t.Errorf("a request that could never fit: %v", reply)
	}
}

func TestNodesThatAreYetToBeDeletedStillCount(t *testing.T) {
	pools := declare(t, zooKeeper, lock.Definition{Type: lock.Semaphore, Permits: 1000, Keyed: true, Strict: true})
	p, body := newPod(t), func() string { return "wait=0&permits=1000&key=" + uuid.NewString() }
	route := "/v1/locks/" + pools.Name + "/acquire"
	ids := fill(t, p.API, route, body)

	p.link.Stall(testbed.ToServer)
	testbed.Must(t, p.Release(t.Context(), ids[0]).Want(http.StatusAccepted))
	testbed.Must(t, p.Call(t.Context(), http.MethodPost, route, body()).Want(http.StatusTooManyRequests))
	p.link.Heal()
	testbed.Eventually(t, func() error { return p.Call(t.Context(), http.MethodPost, route, body()).Want(http.StatusOK) })
}

// makeNodes creates count nodes, many to a write.
func makeNodes(t *testing.T, session *zksession.Session, count int, node func(i int) []zksession.Op) {
	t.Helper()
	var ops []zksession.Op
	for i := range count {
		ops = append(ops, node(i)...)
	}
	for chunk := range slices.Chunk(ops, 200) {
		_, err := session.Write(chunk...)
		testbed.Must(t, err)
	}
}

// endHugeSession does what a client with no limit can: it ends a session whose paths come to 3 MB.
func endHugeSession(t *testing.T, z *testbed.ZooKeeper) {
	t.Helper()
	session, anyone := z.Session(t), zk.WorldACL(zk.PermAll)
	testbed.Must(t, session.Ensure("/huge", anyone, anyone))
	makeNodes(t, session, 3000, func(i int) []zksession.Op {
		return []zksession.Op{zksession.Create(fmt.Sprintf("/huge/%01000d", i), nil, anyone, zk.FlagEphemeral)}
	})
	session.Close()
}

func TestBundledEnsembleOutlastsASessionWithNoLimit(t *testing.T) {
	t.Parallel()
	z := testbed.NewZooKeeper(t, testbed.ZooKeeperOptions{Bundled: true})
	endHugeSession(t, z)
	awaitNodes(t, z, "/huge", 0)
	z.Kill()
	testbed.Must(t, z.Start())
	awaitNodes(t, z, "/huge", 0)
	for _, server := range z.Servers {
		if strings.Contains(server.Output(), "Unreasonable length") {
			t.Errorf("a server could not read a record:\n%s", server.LogTail())
		}
	}
}

// This follows the runbook.
func TestEnsembleThatCannotRestartIsRecoveredByOneSetting(t *testing.T) {
	t.Parallel()
	z := testbed.NewZooKeeper(t, testbed.ZooKeeperOptions{Nodes: 3})
	def := declare(t, z, lock.Definition{Type: lock.Mutex})
	leader, err := z.Leader()
	testbed.Must(t, err)
	endHugeSession(t, z)
	testbed.Eventually(t, func() error {
		if !strings.Contains(leader.Output(), "Unable to load database") {
			return errors.New("the leader can read its log")
		}
		return nil
	})
	z.Kill()
	if err := leader.Start(); err == nil || !strings.Contains(leader.Output(), "Unreasonable length") {
		t.Fatalf("the leader is not as the runbook describes it: %v", err)
	}

	for _, server := range z.Servers {
		server.Command = slices.Insert(server.Command, 1, "-Dzookeeper.jute.maxbuffer.extrasize=67108864")
	}
	testbed.Must(t, z.Start())
	testbed.NewSidecar(t, testbed.SidecarOptions{ZooKeeper: z.ConnectString(), Tick: z.Tick, SessionTimeout: time.Minute}).MustAcquire(t, def.Name)
}

func TestLookAtALargeLockIsBounded(t *testing.T) {
	def := declare(t, zooKeeper, lock.Definition{Type: lock.Mutex, Keyed: true})
	p, root, anyone := newPod(t), zkformat.DefaultPath(def.Ref), zk.WorldACL(zk.PermAll)
	p.MustAcquire(t, def.Name, "key=ours")
	if got := look(t, p.API, def.Name); got.Held != 1 || got.Approximate {
		t.Errorf("with one key: %+v", got)
	}

	held := 1
	for _, total := range []int{20_000, 26_000} {
		makeNodes(t, zooKeeper.Session(t), total-held, func(i int) []zksession.Op {
			key := path.Join(root, fmt.Sprint(held+i))
			return []zksession.Op{zksession.Create(key, nil, anyone, 0), zksession.Create(key+"/lock-", nil, anyone, zk.FlagEphemeral|zk.FlagSequence)}
		})
		held = total
		before := p.link.Carried(testbed.ToServer)
		got := look(t, p.API, def.Name)
		if got.Held != held || !got.Approximate || len(got.Holders) > 1000 || held == 20_000 && len(got.Holders) == 0 {
			t.Errorf("with %d keys: %d held and %d listed, approximate: %v", held, got.Held, len(got.Holders), got.Approximate)
		}
		// A request is some 100 bytes, and a key takes two.
		if asked := p.link.Carried(testbed.ToServer) - before; asked > 500_000 {
			t.Errorf("with %d keys it sent %d bytes of requests", held, asked)
		}
	}
	if got := look(t, p.API, def.Name+"?key=ours"); got.Held != 1 || got.Approximate || len(got.Holders) != 1 {
		t.Errorf("one key of many: %+v", got)
	}
}
