package httpapi

import (
	"net/http"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/lease"
)

type definitionBody struct {
	Name      string    `json:"name"`
	Namespace string    `json:"namespace"`
	Type      lock.Type `json:"type"`
	Permits   *int      `json:"permits,omitempty"`
	Keyed     bool      `json:"keyed"`
	Fairness  string    `json:"fairness"`
	Deleting  bool      `json:"deleting,omitempty"`
	NotReady  string    `json:"notReady,omitempty"`
}

type lockBody struct {
	definitionBody
	Held        int             `json:"held"`
	Waiting     int             `json:"waiting"`
	Approximate bool            `json:"approximate,omitempty"`
	Holders     []lock.Occupant `json:"holders"`
	Waiters     []lock.Occupant `json:"waiters"`
}

func newDefinitionBody(def *lock.Definition) definitionBody {
	body := definitionBody{Name: def.Name, Namespace: def.Namespace, Type: def.Type, Keyed: def.Keyed, Fairness: "Batched"}
	body.Deleting, body.NotReady = def.Closed && def.NotReady == "", def.NotReady
	if def.Type == lock.Semaphore {
		body.Permits = &def.Permits
	}
	if def.Strict {
		body.Fairness = "Strict"
	}
	return body
}

func (a *API) listLocks(w http.ResponseWriter, r *http.Request) error {
	definitions, err := a.catalog.Definitions(r.Context())
	if err != nil {
		return err
	}
	all := make([]definitionBody, len(definitions))
	for i, def := range definitions {
		all[i] = newDefinitionBody(def)
	}
	writeJSON(w, map[string]any{"namespace": a.namespace, "locks": all})
	return nil
}

func (a *API) getLock(w http.ResponseWriter, r *http.Request) error {
	want := lease.Want{Ref: lock.Ref{Namespace: a.namespace, Name: r.PathValue("name")}}
	if err := (fields{}).withPlace(&want).read(r); err != nil {
		return err
	}
	if err := tidyName(&want.Ref); err != nil {
		return err
	}
	return a.lockLists.limit(func(w http.ResponseWriter, r *http.Request) error { return a.showLock(w, r, want) })(w, r)
}

func (a *API) showLock(w http.ResponseWriter, r *http.Request, want lease.Want) error {
	def, err := lease.Lookup(r.Context(), a.catalog, want.Ref)
	if err != nil {
		return err
	}
	if want.Key != "" && !def.Keyed {
		return invalid("option key: lock %s is not keyed", def.Ref)
	}
	sample, err := a.queue.Survey(r.Context(), def, want.Key)
	if err != nil {
		return err
	}
	occupancy := sample.Occupancy()
	writeJSON(w, lockBody{
		definitionBody: newDefinitionBody(def), Held: occupancy.Held(), Waiting: occupancy.Waiting(), Approximate: occupancy.Approximate,
		Holders: oldest(occupancy.Holders), Waiters: oldest(occupancy.Waiters),
	})
	return nil
}

func oldest(occupants []lock.Occupant) []lock.Occupant {
	const maxListed = 1000
	return append([]lock.Occupant{}, occupants[:min(len(occupants), maxListed)]...)
}
