package testbed

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"
)

// API calls a sidecar as curl would. It shares no code with the product, so that it can judge it.
type API struct {
	// URL is the sidecar's base, such as "http://127.0.0.1:7070".
	URL string

	key string
}

// WithKey returns an API whose calls carry an Idempotency-Key.
func (a API) WithKey(key string) API {
	a.key = key
	return a
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 256}}

// CloseIdleConnections drops the connections that all APIs keep for their next calls.
func CloseIdleConnections() { httpClient.CloseIdleConnections() }

// Lease is the body of a grant, or one line of a watch.
type Lease struct {
	ID         string `json:"id"`
	State      string `json:"state"`
	Token      int64  `json:"token"`
	Owner      string `json:"owner"`
	ValidForMs int64  `json:"validForMs"`
	// Locks are the parts of a lease on several locks.
	Locks []struct {
		Token int64 `json:"token"`
	} `json:"locks"`
}

// Reply is the outcome of one call.
type Reply struct {
	// Status is zero if no answer came, and Err then says why.
	Status int
	Err    error
	Body   string
	Lease
	// Code is a problem's code, such as "busy".
	Code string
	// Sent and Received bound the moment at which the sidecar answered.
	Sent, Received time.Time
}

func (r Reply) String() string {
	if r.Err != nil {
		return r.Err.Error()
	}
	return fmt.Sprintf("%d %s", r.Status, strings.TrimSpace(r.Body))
}

// Want returns an error unless the reply has the given status.
func (r Reply) Want(status int) error {
	if r.Status != status {
		return fmt.Errorf("got %v, want status %d", r, status)
	}
	return nil
}

// Call sends a request whose body is a form or JSON.
func (a API) Call(ctx context.Context, method, path, body string) Reply {
	reply := Reply{Sent: time.Now()}
	var text []byte
	response, err := a.Open(ctx, method, path, body)
	if err == nil {
		defer response.Body.Close()
		text, err = io.ReadAll(response.Body)
	}
	reply.Received = time.Now()
	if err != nil {
		reply.Err = err
		return reply
	}
	var fields struct {
		Lease
		Code string `json:"code"`
	}
	_ = json.Unmarshal(text, &fields) // Other bodies leave the fields empty.
	reply.Status, reply.Body, reply.Lease, reply.Code = response.StatusCode, string(text), fields.Lease, fields.Code
	return reply
}

// Open is Call for an answer that is a stream. The caller closes the body.
func (a API) Open(ctx context.Context, method, path, body string) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, method, a.URL+path, strings.NewReader(body))
	if err != nil {
		return nil, err
	}
	if body != "" {
		request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	}
	if a.key != "" {
		request.Header.Set("Idempotency-Key", a.key)
	}
	return httpClient.Do(request)
}

// Acquire asks for a lock, with options such as "wait=0" and "mode=read".
func (a API) Acquire(ctx context.Context, lock string, options ...string) Reply {
	return a.Call(ctx, http.MethodPost, "/v1/locks/"+lock+"/acquire", strings.Join(options, "&"))
}

// Release gives a lease back.
func (a API) Release(ctx context.Context, id string) Reply {
	return a.Call(ctx, http.MethodPost, "/v1/leases/"+id+"/release", "")
}

// Look asks whether a lease is still held.
func (a API) Look(ctx context.Context, id string) Reply {
	return a.Call(ctx, http.MethodGet, "/v1/leases/"+id, "")
}

// MustAcquire fails the test unless the lock is granted within Patience.
func (a API) MustAcquire(t testing.TB, lock string, options ...string) Reply {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	reply := a.Acquire(ctx, lock, options...)
	Must(t, reply.Want(http.StatusOK))
	return reply
}

// MustRelease fails the test unless the lease was held and is now free.
func (a API) MustRelease(t testing.TB, id string) {
	t.Helper()
	Must(t, a.Release(t.Context(), id).Want(http.StatusNoContent))
}
