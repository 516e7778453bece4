// Package client takes zklease locks from Go, through the pod's sidecar or `zklease dev`.
//
// A [Lease] lasts until it is released or its process ends. Do the protected work
// under [Lease.Context], which ends before anyone else can be granted the lock.
package client

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// DefaultURL is where a sidecar listens unless it is told otherwise.
const DefaultURL = "http://127.0.0.1:7070"

const (
	// storeTimeout is how long a sidecar waits for its store, unless it is asked to wait longer.
	storeTimeout = 2 * time.Second
	// lateness is how overdue an answer must be before the sidecar is taken to have frozen.
	lateness = 3 * time.Second
)

// Client calls one sidecar. It is safe for concurrent use.
type Client struct {
	base      string
	container string
	// transport follows no redirect and uses no proxy.
	transport *http.Transport
}

// New returns a client of the sidecar at address. An empty address means
// $ZKLEASE_URL, or else [DefaultURL]. Nothing is dialed yet.
func New(address string) (*Client, error) {
	address = cmp.Or(strings.TrimSpace(address), strings.TrimSpace(os.Getenv("ZKLEASE_URL")), DefaultURL)
	if !strings.Contains(address, "://") {
		address = "http://" + address
	}
	base, err := url.Parse(address)
	if err != nil || base.Scheme != "http" || base.Host == "" || base.RawQuery != "" || base.Fragment != "" {
		return nil, fmt.Errorf("the sidecar's address is %q: give one like %s", address, DefaultURL)
	}
	return &Client{
		base:      strings.TrimRight(base.String(), "/"),
		container: os.Getenv("ZKLEASE_CONTAINER"),
		transport: &http.Transport{MaxIdleConnsPerHost: 64, IdleConnTimeout: 30 * time.Second},
	}, nil
}

// open sends a request, and returns the body of a successful answer.
func (c *Client) open(ctx context.Context, method, path string, body []byte, idempotencyKey string) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.base+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	request.Header.Set("Content-Type", "application/json")
	if idempotencyKey != "" {
		request.Header.Set("Idempotency-Key", idempotencyKey)
	}
	response, err := c.transport.RoundTrip(request)
	if err != nil {
		return nil, c.unanswered(ctx, err)
	}
	if response.StatusCode < http.StatusMultipleChoices {
		return response.Body, nil
	}
	defer response.Body.Close()
	var refusal Error
	if json.NewDecoder(io.LimitReader(response.Body, 1<<20)).Decode(&refusal) != nil || refusal.Code == "" {
		return nil, fmt.Errorf("%s answers %s, and not as a zklease sidecar would: check ZKLEASE_URL", c.base, response.Status)
	}
	return nil, &refusal
}

// call makes a request that the sidecar answers without queueing. The answer may be nil.
func (c *Client) call(ctx context.Context, method, path string, answer any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, storeTimeout+lateness, c.noAnswer(errOverdue))
	defer cancel()
	body, err := c.open(ctx, method, path, nil, "")
	if err != nil {
		return err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err == nil && answer != nil {
		err = json.Unmarshal(text, answer)
	}
	if err != nil {
		return c.unanswered(ctx, err)
	}
	return nil
}

// segment escapes a name or an id for a path, where nothing and dots would name another route.
func segment(text string) string {
	if strings.Trim(text, ".") == "" {
		text = " " + text
	}
	return url.PathEscape(text)
}
