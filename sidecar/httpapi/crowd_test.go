package httpapi_test

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/zklease/zklease/test/testbed"
)

// smallMemory is a limit that a few dozen connections fill.
const smallMemory = 20 << 20

// connect sends text on a connection of its own, and reads nothing.
func (p *pod) connect(text string) net.Conn {
	p.t.Helper()
	conn, err := net.Dial("tcp", strings.TrimPrefix(p.url, "http://"))
	testbed.Must(p.t, err)
	p.t.Cleanup(func() { _ = conn.Close() })
	testbed.Must(p.t, conn.SetDeadline(time.Now().Add(testbed.Patience)))
	_, _ = io.WriteString(conn, text) // A refusal may cut it short.
	return conn
}

func rawGet(path string) string { return "GET " + path + " HTTP/1.1\r\nHost: localhost\r\n\r\n" }

func (p *pod) status(conn net.Conn) int {
	p.t.Helper()
	response, err := http.ReadResponse(bufio.NewReader(conn), nil) //nolint:bodyclose // The connection is closed.
	testbed.Must(p.t, err)
	return response.StatusCode
}

// watchUpTo opens watches until there are that many or one is refused, and returns the open ones.
func (p *pod) watchUpTo(count int, id string) (watches []net.Conn) {
	p.t.Helper()
	for len(watches) < count {
		conn := p.connect(rawGet("/v1/leases/" + id + "/watch"))
		if p.status(conn) != http.StatusOK {
			break
		}
		watches = append(watches, conn)
	}
	return watches
}

func TestSidecarThatIsOutOfMemoryRefusesAndGoesOnServingItsHolders(t *testing.T) {
	t.Parallel()
	p := newPod(t).neighborWithin("small", smallMemory)
	const key = "6b1f3c1e-54a5-4f0c-9a35-0d2f6a1f7c11"
	held := p.want(p.acquire("mutex", "ttl=1h", "Idempotency-Key", key), 200)
	watches := p.watchUpTo(1000, held.ID)
	if len(watches) < 40 || len(watches) > 80 {
		t.Fatalf("%d watches fit in 3 MiB", len(watches))
	}
	p.want(p.acquire("rw", ""), 429, "too_many", "20 MiB", "memory-limit")

	var silent []net.Conn
	for range 50 {
		silent = append(silent, p.connect(""))
	}
	p.equal(p.status(silent[0]), 429)
	p.equal(p.status(p.connect("GET /healthz HTTP/1.1\r\nHost: localhost\r\n"+strings.Repeat("A: b\r\n", 10_000)+"\r\n")), 429)

	client.CloseIdleConnections()
	p.want(p.call("POST", "/v1/leases/"+held.ID+"/renew", "", "Connection", "close", "Baggage", strings.Repeat("b", 2000)), 200)
	p.equal(p.want(p.acquire("mutex", "ttl=1h", "Idempotency-Key", key, "Connection", "close"), 200).ID, held.ID)
	p.want(p.release(held.ID), 204)
	testbed.Eventually(t, func() error {
		if got := p.acquire("rw", "", "Connection", "close"); got.HTTP != 200 {
			return errors.New(got.Text)
		}
		return nil
	})
}

func TestIdleConnectionsGiveWayToLeases(t *testing.T) {
	t.Parallel()
	p := newPod(t).neighborWithin("small", smallMemory)
	var idle []net.Conn
	for range 90 {
		idle = append(idle, p.connect(rawGet("/healthz")))
		p.equal(p.status(idle[len(idle)-1]), 200)
	}
	leases := 0
	testbed.Eventually(t, func() error {
		for p.acquire("orders", fmt.Sprint("key=", leases)).HTTP == 200 {
			leases++
		}
		if leases < 400 {
			return fmt.Errorf("%d leases fit", leases)
		}
		return nil
	})
	if _, err := idle[0].Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("the oldest idle connection gives %v", err)
	}
}

// It is not parallel, as it weighs the heap.
func TestLeaseKeepsNothingOfAPaddedRequest(t *testing.T) {
	p := newPod(t)
	heap := func() int64 {
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return int64(stats.HeapAlloc)
	}
	const leases = 100
	pad := strings.Repeat(" ", 10_000)
	p.want(p.acquire("mutex", ""), 200)
	before := heap()
	for i := range leases {
		body := fmt.Sprintf("key=%d&%[2]s&%[2]s", i, pad)
		if i%2 == 0 {
			body = fmt.Sprintf(`{"key":"%d","owner":"me%s","namespace":"default%[2]s","mode":"read%[2]s"}`, i, pad)
		}
		p.want(p.acquire("files", body), 200)
	}
	if each := (heap() - before) / leases; each > 6<<10 {
		t.Errorf("a lease keeps %d bytes", each)
	}
}

func TestRequestThatIsNeverFinishedKeepsNoListWaiting(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for _, path := range []string{"/v1/leases", "/v1/locks", "/v1/locks/mutex"} {
		for range 2 {
			// The server asks for the body only once the handler reads it.
			p.equal(p.status(p.connect("GET "+path+" HTTP/1.1\r\nHost: localhost\r\nContent-Length: 1\r\nExpect: 100-continue\r\n\r\n")), 100)
		}
		p.want(p.get(path), 200)
	}
}

func TestCrowdedSidecarAnswersAsAnyOther(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.equal(len(p.watchUpTo(512, p.want(p.acquire("reentrant", ""), 200).ID)), 512)
	hold := func() (*stream, string) {
		s := p.open("POST", "/v1/locks/mutex/acquire", "hold=true")
		if !s.response.Close || s.response.Header.Get("Zklease-Token") == "" {
			t.Fatalf("the sidecar is not crowded, or gives no token: %v", s.response.Header)
		}
		return s, s.next().ID
	}

	s, id := hold()
	p.want(p.acquire("mutex", "wait=0"), 409, "busy")
	p.want(p.release(id), 204)
	last, err := s.end()
	p.equal(fmt.Sprint(last.State, err), fmt.Sprint("released", io.EOF))

	s, id = hold()
	p.revoke(id, "a test said so")
	last, err = s.end()
	p.equal(fmt.Sprint(last.State, err), fmt.Sprint("lost", io.ErrUnexpectedEOF))
	p.want(p.release(id), 410)

	s, _ = hold()
	gone := p.connect("POST /v1/locks/mutex/acquire HTTP/1.1\r\nHost: localhost\r\n\r\n")
	p.awaitOccupancy("mutex", 1, 1)
	testbed.Must(t, gone.Close())
	p.awaitOccupancy("mutex", 1, 0)
	s.hangUp()
	p.want(p.release(p.want(p.acquire("mutex", "", "Accept", "text/plain"), 200).Text), 204)
}

// hogLists has callers take every turn at lists: some that do not read, and some that the store keeps waiting.
func (p *pod) hogLists() {
	p.t.Helper()
	p.store.hung.Lock()
	p.t.Cleanup(p.store.hung.Unlock)
	for range 2 {
		p.connect(rawGet("/v1/locks"))
		p.equal(p.status(p.connect(rawGet("/v1/leases"))), 200)
	}
	testbed.Eventually(p.t, func() error {
		if p.store.hanging.Load() < 2 {
			return errors.New("the store has not been asked twice")
		}
		return nil
	})
}

func TestListThatNobodyReadsIsGivenUp(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.fill()
	p.hogLists()
	testbed.Eventually(t, func() error {
		response, err := http.Get(p.url + "/v1/leases")
		if err != nil {
			return err
		}
		defer response.Body.Close()
		text, err := io.ReadAll(response.Body)
		if count := strings.Count(string(text), `"id"`); count != 20_000 {
			return fmt.Errorf("%s with %d leases (%w)", response.Status, count, err)
		}
		return nil
	})
}
