package dev

import (
	"net/http"
	"path"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/httpapi"
	"github.com/zklease/zklease/sidecar/lease"
)

// withLosses adds the routes that take leases away, as an admin's forced release would.
func withLosses(api http.Handler, leases *lease.Table) http.Handler {
	losing := func(matches func(r *http.Request, id string, held lease.Want) bool) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) {
			if r.URL.RawQuery != "" || r.ContentLength != 0 {
				httpapi.WriteProblem(w, lock.Errorf(lock.ErrInvalid, "this route takes no options"))
				return
			}
			if leases.Revoke("zklease dev was asked to lose it", func(id string, held lease.Want) bool { return matches(r, id, held) }) == 0 {
				httpapi.WriteProblem(w, lock.Errorf(lock.ErrUnknownLease, "there is no such lease to lose: GET /v1/leases lists those that are held"))
				return
			}
			w.WriteHeader(http.StatusNoContent)
		}
	}
	mux := http.NewServeMux()
	mux.Handle("POST /v1/leases/{id}/lose", losing(func(r *http.Request, id string, _ lease.Want) bool { return id == r.PathValue("id") }))
	mux.Handle("POST /v1/locks/{name}/lose", losing(func(r *http.Request, _ string, held lease.Want) bool { return held.Name == r.PathValue("name") }))
	// The mux would redirect an untidy path, so it sees only what is exactly its own.
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if _, pattern := mux.Handler(r); pattern != "" && r.URL.Path == path.Clean(r.URL.Path) {
			mux.ServeHTTP(w, r)
		} else {
			api.ServeHTTP(w, r)
		}
	})
}
