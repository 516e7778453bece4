package httpapi

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/lease"
)

func (a *API) acquireOne(w http.ResponseWriter, r *http.Request) error {
	want := lease.Want{Ref: lock.Ref{Namespace: a.namespace, Name: r.PathValue("name")}}
	options, err := fields{}.withWant(&want).readRequest(r)
	if err != nil {
		return err
	}
	if err := tidyName(&want.Ref); err != nil {
		return err
	}
	return a.acquire(w, r, &lease.Request{Locks: []lease.Want{want}, Options: options})
}

func (a *API) acquireMany(w http.ResponseWriter, r *http.Request) error {
	var list string
	options, err := fields{"locks": field(&list, func(text string) (string, error) { return text, nil })}.readRequest(r)
	if err != nil {
		return err
	}
	wants, err := parseWants(list, a.namespace)
	if err != nil {
		return err
	}
	options.Multi = true
	return a.acquire(w, r, &lease.Request{Locks: wants, Options: options})
}

func (a *API) acquire(w http.ResponseWriter, r *http.Request, request *lease.Request) error {
	return mayLast(w, r, func(w http.ResponseWriter, r *http.Request) error {
		granted, err := a.leases.Acquire(r.Context(), *request)
		if err != nil {
			return err
		}
		if !request.Hold {
			writeLease(w, r, granted)
			return nil
		}
		defer a.leases.HangUp(granted.ID)
		return a.stream(w, r, granted.ID)
	})
}

func leaseID(r *http.Request) (string, error) {
	id, err := parseLeaseID(r.PathValue("id"))
	if err != nil {
		return "", errEmptyID
	}
	return id, nil
}

func (a *API) release(w http.ResponseWriter, r *http.Request) error {
	id, err := leaseID(r)
	if err == nil {
		err = a.leases.Release(id)
	}
	switch {
	case err == nil:
		w.WriteHeader(http.StatusNoContent)
	case errors.Is(err, lock.ErrUnavailable):
		w.WriteHeader(http.StatusAccepted)
	default:
		return err
	}
	return nil
}

func (a *API) renew(w http.ResponseWriter, r *http.Request) error {
	return showLease(w, r, a.leases.Renew)
}

func (a *API) getLease(w http.ResponseWriter, r *http.Request) error {
	return showLease(w, r, a.leases.Get)
}

func showLease(w http.ResponseWriter, r *http.Request, find func(id string) (lease.Lease, error)) error {
	id, err := leaseID(r)
	if err != nil {
		return err
	}
	found, err := find(id)
	if err == nil {
		writeLease(w, r, &found)
	}
	return err
}

func writeLease(w http.ResponseWriter, r *http.Request, held *lease.Lease) {
	setTokenHeader(w, held)
	// Some libraries list text/plain beside JSON by default, in either order.
	if accept := strings.ToLower(r.Header.Get("Accept")); strings.Contains(accept, "text/plain") && !strings.Contains(accept, "json") {
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, held.ID)
		return
	}
	writeJSON(w, newLeaseBody(held))
}

func setTokenHeader(w http.ResponseWriter, held *lease.Lease) {
	tokens := make([]string, len(held.Locks))
	for i, locked := range held.Locks {
		tokens[i] = strconv.FormatInt(locked.Token, 10)
	}
	w.Header().Set("Zklease-Token", strings.Join(tokens, ","))
}

type leaseBody struct {
	ID     string      `json:"id"`
	Lock   string      `json:"lock,omitempty"`
	State  lease.State `json:"state"`
	Reason string      `json:"reason,omitempty"`
	*lockedBody
	ValidForMs int64        `json:"validForMs"`
	Locks      []lockedBody `json:"locks,omitempty"`
	Wait       string       `json:"wait,omitempty"`
	TTL        string       `json:"ttl,omitempty"`
	Hold       bool         `json:"hold,omitempty"`
	Owner      string       `json:"owner,omitempty"`
	Container  string       `json:"container,omitempty"`
	Reenter    string       `json:"reenter,omitempty"`
	Since      time.Time    `json:"since"`
}

type lockedBody struct {
	Name      string    `json:"name,omitempty"`
	Token     int64     `json:"token"`
	Namespace string    `json:"namespace"`
	Key       string    `json:"key,omitempty"`
	Mode      lock.Mode `json:"mode,omitempty"`
	Permits   int       `json:"permits,omitempty"`
}

func newLeaseBody(l *lease.Lease) *leaseBody {
	body := &leaseBody{
		ID: l.ID, State: l.State, Reason: l.Reason, ValidForMs: l.ValidFor.Milliseconds(),
		Hold: l.Hold, Owner: l.Owner, Container: l.Container, Reenter: l.Reenter, Since: l.Granted.UTC(),
	}
	if l.Wait != lease.Forever {
		body.Wait = l.Wait.String()
	}
	if l.TTL != 0 {
		body.TTL = l.TTL.String()
	}
	for _, locked := range l.Locks {
		part := lockedBody{Name: locked.Name, Token: locked.Token, Namespace: locked.Namespace, Key: locked.Key, Mode: locked.Mode, Permits: locked.Permits}
		if l.Multi {
			body.Locks = append(body.Locks, part)
		}
		if len(l.Locks) == 1 {
			body.Lock, part.Name = part.Name, ""
			body.lockedBody = &part
		}
	}
	return body
}
