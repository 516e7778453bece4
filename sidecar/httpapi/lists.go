package httpapi

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/lease"
)

const (
	// maxLists is how many answers that can run to megabytes are made at a time, of leases and of locks.
	maxLists = 2
	// listTimeout is how long a caller has to read one.
	listTimeout = 5 * time.Second
)

var errTooManyLists = lock.Errorf(lock.ErrTooMany,
	"this sidecar gives %d lists at a time, and others have kept it busy for %v: ask less often, and read each answer", maxLists, lease.StoreTimeout)

// listSlots are shared by some routes that answer with a list.
type listSlots struct {
	taken chan struct{}
	// reachable tells a wait that the store has caused from one that callers have.
	reachable func() error
}

func newListSlots(reachable func() error) listSlots {
	return listSlots{taken: make(chan struct{}, maxLists), reachable: reachable}
}

// limit runs a handler in a slot. The wait for one counts towards its time. The request
// must have been read, or a caller could keep the slot by sending slowly.
func (s listSlots) limit(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		ctx, cancel := context.WithTimeout(r.Context(), lease.StoreTimeout)
		defer cancel()
		select {
		case s.taken <- struct{}{}:
			defer func() { <-s.taken }()
		case <-ctx.Done():
			return cmp.Or(s.reachable(), errTooManyLists)
		}
		// The server lifts the deadline after the answer.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(listTimeout))
		return handle(w, r.WithContext(ctx))
	}
}

// listLeases encodes a lease at a time, since all of them together can be larger than the sidecar's memory allows.
func (a *API) listLeases(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/json")
	_, _ = fmt.Fprintf(w, `{"namespace":%q,"leases":[`, a.namespace)
	for i, held := range a.leases.List() {
		if i > 0 {
			_, _ = io.WriteString(w, ",")
		}
		text, _ := json.Marshal(newLeaseBody(&held)) // Nothing in a lease lacks a JSON form.
		if _, err := w.Write(text); err != nil {
			panic(http.ErrAbortHandler)
		}
	}
	_, _ = io.WriteString(w, "]}\n")
	return nil
}
