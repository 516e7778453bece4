package httpapi_test

import "testing"

func TestAWrongMethodShowsTheRightCommand(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	got := p.want(p.get("/v1/locks/orders/acquire?wait=3&key=it's"), 405, "wrong_method",
		"curl -X POST '"+p.url+"/v1/locks/orders/acquire?wait=3&key=it%27s'")
	p.equal(got.Header.Get("Allow"), "POST")
	p.want(p.call("HEAD", "/v1/locks/mutex/acquire", ""), 405)

	id := p.want(p.acquire("mutex", "wait=0"), 200).ID
	p.want(p.get("/v1/leases/"+id+"/release"), 405, "curl -X POST")
	p.want(p.call("DELETE", "/v1/leases/"+id, ""), 405, "POST /v1/leases/ID/release")
	p.want(p.call("POST", "/v1/locks/mutex", ""), 405, "POST /v1/locks/NAME/acquire")
	p.want(p.call("POST", "/v1/locks/mutex/release", ""), 404, "unknown_route", "POST /v1/leases/ID/release")
	p.want(p.release(id), 204)
}

func TestHeadAnswersAsGetDoes(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	id := p.want(p.acquire("mutex", ""), 200).ID
	p.want(p.call("HEAD", "/v1/leases/"+id, ""), 200)
	// The release comes on the same connection, which a stream would keep busy.
	p.want(p.call("HEAD", "/v1/leases/"+id+"/watch", ""), 200)
	p.want(p.release(id), 204)
	p.want(p.call("HEAD", "/v1/leases/"+id, ""), 404)
}

func TestAnUnsetVariableInThePathIsA400(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for _, path := range []string{"//release", "/release", "/%20/release", "/%22%22/release", "//renew", "/renew"} {
		p.want(p.call("POST", "/v1/leases"+path, ""), 400, "invalid", "lease id in the path is empty")
	}
	for _, path := range []string{"/", "//watch", "/watch"} {
		p.want(p.get("/v1/leases"+path), 400, "invalid", "lease id in the path is empty")
	}
	for _, path := range []string{"//acquire", "/acquire", "/%20/acquire"} {
		p.want(p.call("POST", "/v1/locks"+path, ""), 400, "invalid", "name of the lock is empty")
	}
}

func TestNothingRedirects(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for path, status := range map[string]int{
		"": 404, "/": 404, "/v1": 404, "/v1/": 404, "/v1/..": 404, "/../..": 404,
		"//v1/locks": 200, "/v1//locks": 200, "/v1/locks/": 200, "/v1/./locks/mutex/": 200, "/v1/x/../leases": 200, "/healthz/": 200,
	} {
		p.want(p.get(path), status)
	}
}

func TestAnEscapedNameLeadsToNoOtherLock(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for _, name := range []string{"x%2F..%2Fmutex", "mutex%2F", "%2Fmutex", "%2E%2E"} {
		p.want(p.acquire(name, ""), 404, "unknown_lock")
	}
	p.want(p.get("/v1/leases/x%2F.."), 404, "unknown_lease")
}

func TestOnlyThePodItselfIsServed(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for _, header := range [][]string{
		{"Host", "example.com"}, {"Host", "localhost.example.com:7070"}, {"Host", "127.0.0.1.example.com"}, {"Host", "192.0.2.1:7070"},
		{"Origin", "https://example.com"}, {"Origin", "null"}, {"Origin", "http://localhost@example.com"},
	} {
		p.want(p.acquire("mutex", "", header...), 403, "forbidden", header[0])
	}
	for _, header := range [][]string{
		{"Host", "localhost"}, {"Host", "LOCALHOST.:7070"}, {"Host", "127.0.0.1:8080"}, {"Host", "[::1]:7070"}, {"Origin", "http://localhost:3000"},
	} {
		p.want(p.release(p.want(p.acquire("mutex", "wait=0", header...), 200).ID), 204)
	}
}

func TestAnOutageIsA503AndLeavesTheSidecarHealthy(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	id := p.want(p.acquire("mutex", ""), 200).ID
	p.store.down.Store(true)
	p.want(p.acquire("rw", "wait=0"), 503, "unavailable")
	p.want(p.get("/healthz"), 200)
	p.want(p.get("/v1/leases/"+id), 200)
	p.want(p.release(id), 202)
	p.want(p.get("/v1/leases/"+id), 404)
}
