package httpapi_test

import (
	"bytes"
	"context"
	_ "embed"
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers"
	"github.com/google/go-cmp/cmp"

	"github.com/zklease/zklease/sidecar/lease"
	"github.com/zklease/zklease/test/testbed"
)

//go:embed openapi.yaml
var openAPI string

// documented has the document, and a mux whose patterns are its operations.
var documented = sync.OnceValues(func() (*openapi3.T, *http.ServeMux) {
	doc, err := openapi3.NewLoader().LoadFromData([]byte(openAPI))
	if err == nil {
		err = doc.Validate(context.Background())
	}
	if err != nil {
		panic(err)
	}
	// Clients should allow for new fields, but here one means that the document is behind.
	for _, schema := range doc.Components.Schemas {
		if len(schema.Value.Properties) > 0 {
			schema.Value.WithoutAdditionalProperties()
		}
	}
	openapi3filter.RegisterBodyDecoder("application/x-ndjson", openapi3filter.JSONBodyDecoder)
	mux := http.NewServeMux()
	for pattern, item := range doc.Paths.Map() {
		for method := range item.Operations() {
			mux.Handle(method+" "+pattern, http.NotFoundHandler())
		}
	}
	return doc, mux
})

// checkAgainstOpenAPI judges an answer, or one line of a stream. Outside the documented operations only a problem will do.
func checkAgainstOpenAPI(response *http.Response, body []byte) (operationID string, err error) {
	doc, mux := documented()
	request := response.Request.Clone(context.Background())
	tidy := path.Clean("/" + request.URL.EscapedPath())
	if tidy == "/openapi.yaml" {
		tidy = "/v1/openapi.yaml"
	}
	if request.URL, err = url.Parse(tidy); err != nil {
		return "", err
	}
	anyProblem := openapi3.NewResponses(openapi3.WithName("4XX", doc.Components.Responses["Invalid"].Value))
	route := &routers.Route{Spec: doc, Operation: &openapi3.Operation{Responses: anyProblem}}
	if _, pattern := mux.Handler(request); pattern != "" {
		method, template, _ := strings.Cut(pattern, " ")
		route.Operation = doc.Paths.Value(template).GetOperation(method)
	}
	return route.Operation.OperationID, openapi3filter.ValidateResponse(context.Background(), &openapi3filter.ResponseValidationInput{
		RequestValidationInput: &openapi3filter.RequestValidationInput{Request: request, Route: route},
		Status:                 response.StatusCode, Header: response.Header, Body: io.NopCloser(bytes.NewReader(body)),
		Options: &openapi3filter.Options{IncludeResponseStatus: true},
	})
}

func TestTheDocumentIsServed(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for _, path := range []string{"/openapi.yaml", "/v1/openapi.yaml"} {
		if p.want(p.get(path), 200).Text != openAPI {
			t.Errorf("%s is not openapi.yaml", path)
		}
	}
}

func TestEveryDocumentedAnswerIsGiven(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	doc, _ := documented()
	missing := map[string]bool{}
	var mu sync.Mutex
	p.seen = func(operation string, got answer) {
		mu.Lock()
		defer mu.Unlock()
		delete(missing, fmt.Sprint(operation, " ", got.HTTP))
		delete(missing, got.Code)
	}
	for _, code := range doc.Components.Schemas["Problem"].Value.Properties["code"].Value.Enum {
		missing[code.(string)] = true
	}
	for template, item := range doc.Paths.Map() {
		for method, operation := range item.Operations() {
			for status := range operation.Responses.Map() {
				missing[operation.OperationID+" "+status] = true
			}
			path := strings.NewReplacer("{name}", "nothing", "{id}", "nothing").Replace(template)
			p.call(method, path, "")
			p.call(method, path, "colour=red")
			p.call(method, path, "", "Origin", "https://example.com")
			p.call(method, path, strings.Repeat(" ", 64<<10+1))
		}
	}
	p.get("/nothing")
	p.get("/v1/acquire")

	bothWays := func(name, options string) {
		p.acquire(name, options)
		p.call("POST", "/v1/acquire?"+options, `{"locks":["`+name+`"]}`)
	}
	bothWays("nothing", "")
	bothWays("three", "")
	held := p.want(p.acquire("mutex", ""), 200)
	bothWays("mutex", "wait=0")
	bothWays("mutex", "reenter="+held.ID)
	p.get("/v1/locks/mutex")
	p.open("GET", "/v1/leases/"+held.ID+"/watch", "").next()
	p.locks.Close(ref("mutex"), "")
	bothWays("mutex", "")

	lost := p.want(p.acquire("reentrant", ""), 200)
	p.revoke(lost.ID, "a test said so")
	bothWays("reentrant", "reenter="+lost.ID)
	p.get("/v1/leases/" + lost.ID + "/watch")
	for _, id := range []string{held.ID, lost.ID} {
		p.get("/v1/leases/" + id)
		p.call("POST", "/v1/leases/"+id+"/renew", "")
		p.release(id)
	}

	held = p.want(p.acquire("rw", ""), 200)
	p.store.down.Store(true)
	bothWays("rw", "")
	p.get("/v1/locks")
	p.get("/v1/locks/rw")
	p.release(held.ID)
	p.store.down.Store(false)

	p.fill()
	bothWays("rw", "")
	p.hogLists()
	var lists sync.WaitGroup
	for _, path := range []string{"/v1/leases", "/v1/locks", "/v1/locks/rw"} {
		lists.Go(func() { p.get(path) })
	}
	lists.Wait()
	small := p.neighborWithin("small", smallMemory)
	held = small.want(small.acquire("files", "key=a"), 200)
	small.watchUpTo(1000, held.ID)
	small.get("/v1/leases/" + held.ID + "/watch")

	if len(missing) > 0 {
		t.Errorf("documented, but never seen: %q", slices.Sorted(maps.Keys(missing)))
	}
}

// fill takes leases until the table is full, and returns one of them.
func (p *pod) fill() (id string) {
	p.t.Helper()
	room := lease.Capacity - len(p.leases.List())
	for i := range room {
		want := lease.Want{Ref: ref("orders"), Key: fmt.Sprint("filler-", i)}
		held, err := p.leases.Acquire(p.t.Context(), lease.Request{Locks: []lease.Want{want}, Options: lease.Options{Wait: lease.Forever}})
		testbed.Must(p.t, err)
		id = held.ID
	}
	return id
}

func TestTheDocumentedOptionsAreTheRealOnes(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	doc, _ := documented()
	for schema, refusal := range map[string]answer{
		"Acquire":     p.acquire("mutex", "colour=red"),
		"AcquireMany": p.call("POST", "/v1/acquire", "colour=red"),
		"Want":        p.call("POST", "/v1/acquire", `{"locks":[{"colour":"red"}]}`),
	} {
		var want []string
		for _, part := range doc.Components.Schemas[schema].Value.AllOf {
			want = slices.AppendSeq(want, maps.Keys(part.Value.Properties))
		}
		slices.Sort(want)
		_, offered, _ := strings.Cut(refusal.Detail, "here you can give ")
		if diff := cmp.Diff(want, strings.Split(offered, ", ")); diff != "" {
			t.Errorf("%s (-documented +taken):\n%s", schema, diff)
		}
	}
}

func TestTheCheckRefusesAnUndocumentedAnswer(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for body, status := range map[string]int{`{"leases":[],"more":1}`: 200, `{}`: 200, `{"leases":[{"id":1}]}`: 200, `{"leases":[]}`: 201} {
		response := &http.Response{
			Request: p.request(t.Context(), "GET", "/v1/leases", ""), StatusCode: status, Header: http.Header{"Content-Type": {"application/json"}},
		}
		if _, err := checkAgainstOpenAPI(response, []byte(body)); err == nil {
			t.Errorf("%d %s passed", status, body)
		}
	}
}
