// Package httpapi is the sidecar's HTTP API, as openapi.yaml describes it.
package httpapi

import (
	_ "embed"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"path"
	"strings"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/lease"
)

// API serves one pod's leases.
type API struct {
	catalog   lock.Catalog
	queue     lock.Queue
	leases    *lease.Table
	namespace string
	mux       *http.ServeMux
	lockLists listSlots
}

// New returns the API for a pod of the given namespace.
func New(catalog lock.Catalog, queue lock.Queue, leases *lease.Table, namespace string) *API {
	a := &API{catalog: catalog, queue: queue, leases: leases, namespace: namespace, mux: http.NewServeMux(), lockLists: newListSlots(catalog.Reachable)}
	a.route(http.MethodPost, "/v1/locks/{name}/acquire", a.acquireOne)
	a.route(http.MethodPost, "/v1/acquire", a.acquireMany)
	a.route(http.MethodPost, "/v1/leases/{id}/release", withoutOptions(a.release))
	a.route(http.MethodPost, "/v1/leases/{id}/renew", withoutOptions(a.renew))
	a.route(http.MethodGet, "/v1/leases/{id}", withoutOptions(a.getLease))
	a.route(http.MethodGet, "/v1/leases/{id}/watch", withoutOptions(a.watch))
	// Lists of leases need no store, and must not wait behind those that do.
	leaseLists := newListSlots(func() error { return nil })
	a.route(http.MethodGet, "/v1/leases", withoutOptions(leaseLists.limit(a.listLeases)))
	a.route(http.MethodGet, "/v1/locks", withoutOptions(a.lockLists.limit(a.listLocks)))
	a.route(http.MethodGet, "/v1/locks/{name}", a.getLock)
	a.route(http.MethodGet, "/openapi.yaml", withoutOptions(describe))
	a.route(http.MethodGet, "/v1/openapi.yaml", withoutOptions(describe))
	a.mux.HandleFunc("/healthz", Healthz)
	a.mux.HandleFunc("/", func(w http.ResponseWriter, r *http.Request) {
		WriteProblem(w, lock.Errorf(errNoRoute, "there is no route %.200q. %s", r.URL.Path, mainRoutes))
	})
	return a
}

const mainRoutes = "To take a lock: POST /v1/locks/NAME/acquire. To free it: POST /v1/leases/ID/release. For the rest: GET /openapi.yaml"

//go:embed openapi.yaml
var openAPI []byte

func describe(w http.ResponseWriter, _ *http.Request) error {
	w.Header().Set("Content-Type", "application/yaml")
	_, _ = w.Write(openAPI)
	return nil
}

// Healthz answers 200 whatever the store does: an outage must not restart the sidecar, or make its pod unready.
func Healthz(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "ok") }

// handler returns an error only if it has written nothing.
type handler func(http.ResponseWriter, *http.Request) error

func (a *API) route(method, pattern string, handle handler) {
	a.mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
		if r.Method != method && (r.Method != http.MethodHead || method != http.MethodGet) {
			refuseMethod(w, r, method)
		} else if err := handle(w, r); err != nil {
			WriteProblem(w, err)
		}
	})
}

func refuseMethod(w http.ResponseWriter, r *http.Request, allowed string) {
	target := url.URL{Scheme: "http", Host: r.Host, Path: r.URL.Path, RawPath: r.URL.RawPath, RawQuery: r.URL.RawQuery}
	advice := fmt.Sprintf("Use: curl -X POST '%s'", strings.ReplaceAll(target.String(), "'", "%27"))
	if allowed == http.MethodGet {
		// Whoever sends a POST or a DELETE here means to change something.
		allowed, advice = "GET, HEAD", mainRoutes
	}
	w.Header().Set("Allow", allowed)
	WriteProblem(w, lock.Errorf(errWrongMethod, "this route takes %s, not %s. %s", allowed, r.Method, advice))
}

// ServeHTTP tidies the path first. The mux would answer an untidy one with a redirect, which curl -f takes for success.
func (a *API) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// An escaped slash is part of a name, and must not lead to another lock.
	given := "/" + strings.TrimLeft(r.URL.EscapedPath(), "/")
	tidy := path.Clean(given)
	// These come from a variable that was never set, and some clients drop the doubled slash. Tidied, they would be other routes.
	switch {
	case given == "/v1/leases/", strings.HasPrefix(given, "/v1/leases//"),
		tidy == "/v1/leases/release", tidy == "/v1/leases/renew", tidy == "/v1/leases/watch":
		WriteProblem(w, errEmptyID)
	case strings.HasPrefix(given, "/v1/locks//"), tidy == "/v1/locks/acquire" && r.Method == http.MethodPost:
		WriteProblem(w, errEmptyName)
	default:
		r.URL.RawPath = tidy
		r.URL.Path, _ = url.PathUnescape(tidy) // EscapedPath gave it, so it is well formed.
		a.mux.ServeHTTP(w, r)
	}
}

var (
	errEmptyID   = lock.Errorf(lock.ErrInvalid, "the lease id in the path is empty: check that the acquire succeeded, and that its id was kept")
	errEmptyName = lock.Errorf(lock.ErrInvalid, "the name of the lock is empty")
)

// LocalOnly refuses requests that a web page could have made through a browser
// in the pod, or through a name that was made to resolve to loopback.
func LocalOnly(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Host != "" && !IsLoopback(r.Host) {
			WriteProblem(w, lock.Errorf(errForeign, "the Host %.100q is not this pod's loopback: call http://127.0.0.1 or http://localhost, without a proxy", r.Host))
			return
		}
		if origin := r.Header.Get("Origin"); origin != "" {
			if page, err := url.Parse(origin); err != nil || !IsLoopback(page.Host) {
				WriteProblem(w, lock.Errorf(errForeign, "the Origin %.100q is foreign: web pages may not use this API", origin))
				return
			}
		}
		next.ServeHTTP(w, r)
	})
}

// IsLoopback reports whether a host, with or without a port, is localhost or a loopback address.
func IsLoopback(address string) bool {
	host, _, err := net.SplitHostPort(address)
	if err != nil {
		host = strings.Trim(address, "[]")
	}
	ip, err := netip.ParseAddr(host)
	return err == nil && ip.IsLoopback() || strings.EqualFold(strings.TrimSuffix(host, "."), "localhost")
}
