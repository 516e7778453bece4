package httpapi

import (
	"net/http"
	"time"

	"github.com/zklease/zklease/sidecar/budget"
	"github.com/zklease/zklease/sidecar/lease"
)

func (a *API) watch(w http.ResponseWriter, r *http.Request) error {
	id, err := leaseID(r)
	if err != nil {
		return err
	}
	return mayLast(w, r, func(w http.ResponseWriter, r *http.Request) error { return a.stream(w, r, id) })
}

// stream writes the lease as a line of JSON at once, at every heartbeat, and when it ends.
func (a *API) stream(w http.ResponseWriter, r *http.Request, id string) error {
	watch, err := a.leases.Watch(id)
	if err != nil {
		return err
	}
	if err := budget.Park(r.Context()); err != nil {
		return err
	}
	now := watch.Now()
	setTokenHeader(w, now)
	w.Header().Set("Content-Type", "application/x-ndjson")
	if r.Method == http.MethodHead {
		return nil
	}
	for {
		writeLine(w, newLeaseBody(now))
		// A failed write ends the request's context.
		_ = http.NewResponseController(w).Flush()
		switch now.State {
		case lease.Released:
			return nil
		case lease.Lost:
			// Without the end of the body, even a client that reads no line sees a failure.
			panic(http.ErrAbortHandler)
		case lease.Held:
		}
		select {
		case <-time.After(min(max(now.ValidFor/4, 50*time.Millisecond), time.Second)):
		case <-watch.Ended:
		case <-r.Context().Done():
			return nil
		}
		now = watch.Now()
	}
}
