package httpapi_test

import (
	"bufio"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/memstore"
	"github.com/zklease/zklease/sidecar"
	"github.com/zklease/zklease/sidecar/budget"
	"github.com/zklease/zklease/sidecar/httpapi"
	"github.com/zklease/zklease/sidecar/lease"
	"github.com/zklease/zklease/test/testbed"
)

const storeValidity = 24 * time.Hour

func ref(name string) lock.Ref { return lock.Ref{Namespace: "default", Name: name} }

// pod is a sidecar's server on a store in memory. Every answer that it gives a test is held against openapi.yaml.
type pod struct {
	t      *testing.T
	url    string
	locks  *memstore.Locks
	store  *flakyStore
	leases *lease.Table
	// seen is told the operation of each answer, or "" if it has none.
	seen func(operation string, got answer)
}

func newPod(t *testing.T) *pod {
	t.Helper()
	locks := memstore.New(storeValidity)
	for _, def := range []lock.Definition{
		{Ref: ref("mutex"), Type: lock.Mutex},
		{Ref: ref("reentrant"), Type: lock.ReentrantMutex},
		{Ref: ref("rw"), Type: lock.ReadWrite},
		{Ref: ref("three"), Type: lock.Semaphore, Permits: 3},
		{Ref: ref("orders"), Type: lock.Mutex, Keyed: true},
		{Ref: ref("files"), Type: lock.ReadWrite, Keyed: true},
		{Ref: lock.Ref{Namespace: "team", Name: "shared"}, Type: lock.Mutex},
	} {
		testbed.Must(t, locks.Declare(def, "default"))
	}
	return (&pod{t: t, locks: locks, seen: func(string, answer) {}}).neighbor("pod-a")
}

// neighbor starts a pod that uses the same locks.
func (p *pod) neighbor(name string) *pod { return p.neighborWithin(name, budget.DefaultMemoryLimit) }

func (p *pod) neighborWithin(name string, memoryLimit int) *pod {
	identity := lock.Pod{Namespace: "default", Name: name}
	store := &flakyStore{Store: p.locks.Store(identity)}
	address, err := testbed.FreeAddr()
	testbed.Must(p.t, err)
	server := sidecar.NewServer(store, store, identity, address, memoryLimit, slog.New(slog.DiscardHandler))
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(p.t.Context(), httpapi.LocalOnly(server.API), "") }()
	p.t.Cleanup(func() { testbed.Must(p.t, <-stopped) })
	testbed.Eventually(p.t, func() error {
		conn, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return conn.Close()
	})
	return &pod{t: p.t, url: "http://" + address, locks: p.locks, store: store, leases: server.Leases, seen: p.seen}
}

func (p *pod) revoke(id, reason string) {
	p.leases.Revoke(reason, func(held string, _ lease.Want) bool { return held == id })
}

// flakyStore can be put out of reach.
type flakyStore struct {
	*memstore.Store
	down atomic.Bool
	// While hung is locked, calls for all definitions wait, and hanging counts them.
	hung    sync.RWMutex
	hanging atomic.Int64
}

func (s *flakyStore) Reachable() error {
	if s.down.Load() {
		return lock.ErrUnavailable
	}
	return nil
}

func (s *flakyStore) Definition(ctx context.Context, ref lock.Ref) (*lock.Definition, error) {
	if err := s.Reachable(); err != nil {
		return nil, err
	}
	return s.Store.Definition(ctx, ref)
}

func (s *flakyStore) Definitions(ctx context.Context) ([]*lock.Definition, error) {
	s.hanging.Add(1)
	s.hung.RLock()
	defer s.hung.RUnlock()
	s.hanging.Add(-1)
	if err := s.Reachable(); err != nil {
		return nil, err
	}
	return s.Store.Definitions(ctx)
}

func (s *flakyStore) Acquire(ctx context.Context, claim lock.Claim) (lock.Grant, error) {
	grant, err := s.Store.Acquire(ctx, claim)
	if err != nil {
		return nil, err
	}
	return flakyGrant{grant, s}, nil
}

type flakyGrant struct {
	lock.Grant
	store *flakyStore
}

func (g flakyGrant) Connected() bool { return !g.store.down.Load() }

func (g flakyGrant) Release(ctx context.Context) error {
	if err := g.Grant.Release(ctx); err != nil {
		return err
	}
	return g.store.Reachable()
}

// part is what a lease says of one lock, or a lock of one occupant.
type part struct {
	Name, Namespace, Key, Mode, Pod, Owner string
	Permits                                int
	Token                                  int64
}

// answer has the fields of every kind of body.
type answer struct {
	HTTP   int         `json:"-"`
	Header http.Header `json:"-"`
	Text   string      `json:"-"`

	part
	ID, Lock, State, Reason, Wait, TTL, Container, Reenter string
	ValidForMs                                             int64
	Hold                                                   bool
	Locks, Holders, Waiters                                []part
	Leases                                                 []struct{ ID string }
	Held, Waiting                                          int
	Code, Detail                                           string
}

var client = &http.Client{CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}

// request labels a body as a form, as curl does. Headers are pairs of a name and a value.
func (p *pod) request(ctx context.Context, method, path, body string, headers ...string) *http.Request {
	r, err := http.NewRequestWithContext(ctx, method, p.url+path, strings.NewReader(body))
	if err != nil {
		panic(err)
	}
	r.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	for i := 0; i < len(headers); i += 2 {
		r.Header.Set(headers[i], headers[i+1])
	}
	r.Host = r.Header.Get("Host")
	return r
}

// send may be called from any goroutine. A request that was canceled gets the zero answer.
func (p *pod) send(r *http.Request) answer {
	response, err := client.Do(r)
	var text []byte
	if err == nil {
		defer response.Body.Close()
		text, err = io.ReadAll(response.Body)
	}
	if err != nil {
		if r.Context().Err() == nil {
			p.t.Errorf("%s %s: %v", r.Method, r.URL.Path, err)
		}
		return answer{}
	}
	return p.read(response, text)
}

func (p *pod) read(response *http.Response, text []byte) answer {
	got := answer{HTTP: response.StatusCode, Header: response.Header, Text: string(text)}
	_ = json.Unmarshal(text, &got) // Other bodies leave the fields empty.
	operation, err := checkAgainstOpenAPI(response, text)
	if err != nil {
		p.t.Errorf("%s %.100s is not as openapi.yaml says: %v", response.Request.Method, response.Request.URL.Path, err)
	}
	p.seen(operation, got)
	return got
}

func (p *pod) call(method, path, body string, headers ...string) answer {
	ctx, cancel := context.WithTimeout(p.t.Context(), testbed.Patience)
	defer cancel()
	return p.send(p.request(ctx, method, path, body, headers...))
}

func (p *pod) get(path string) answer { return p.call("GET", path, "") }

func (p *pod) acquire(name, body string, headers ...string) answer {
	return p.call("POST", "/v1/locks/"+name+"/acquire", body, headers...)
}

func (p *pod) release(id string) answer { return p.call("POST", "/v1/leases/"+id+"/release", "") }

// want fails the test unless the answer has the status, and each of the texts in its code or detail.
func (p *pod) want(got answer, status int, texts ...string) answer {
	p.t.Helper()
	if got.HTTP != status {
		p.t.Fatalf("got %d %.300s, want %d", got.HTTP, got.Text, status)
	}
	for _, text := range texts {
		if got.Code != text && !strings.Contains(got.Detail, text) {
			p.t.Fatalf("got %.300s, want it to say %q", got.Text, text)
		}
	}
	return got
}

func (p *pod) equal(got, want any) {
	p.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		p.t.Fatalf("(-want +got):\n%s", diff)
	}
}

func (p *pod) awaitOccupancy(name string, held, waiting int) {
	p.t.Helper()
	testbed.Eventually(p.t, func() error {
		if got := p.get("/v1/locks/" + name); got.Held != held || got.Waiting != waiting {
			return fmt.Errorf("want %d held and %d waiting: %s", held, waiting, got.Text)
		}
		return nil
	})
}

// later runs a call in the background.
func later(call func() answer) <-chan answer {
	done := make(chan answer, 1)
	go func() { done <- call() }()
	return done
}

// stream is an answer that is read a line at a time.
type stream struct {
	pod      *pod
	response *http.Response
	lines    *bufio.Reader
}

func (p *pod) open(method, path, body string, headers ...string) *stream {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.t.Context(), testbed.Patience)
	p.t.Cleanup(cancel)
	response, err := client.Do(p.request(ctx, method, path, body, headers...)) //nolint:bodyclose // The context closes it.
	testbed.Must(p.t, err)
	return &stream{p, response, bufio.NewReader(response.Body)}
}

func (s *stream) next() answer {
	s.pod.t.Helper()
	line, err := s.lines.ReadBytes('\n')
	testbed.Must(s.pod.t, err)
	return s.pod.want(s.pod.read(s.response, line), 200)
}

// end returns the first line that is not a heartbeat, and how the body ends after it.
func (s *stream) end() (answer, error) {
	s.pod.t.Helper()
	for {
		if line := s.next(); line.State != "held" {
			_, err := s.lines.ReadByte()
			return line, err
		}
	}
}

func (s *stream) hangUp() { s.response.Body.Close() }
