package httpapi_test

import (
	"encoding/json"
	"fmt"
	"io"
	"net/url"
	"strings"
	"testing"
)

func TestEverySpellingGivesTheSameLease(t *testing.T) {
	t.Parallel()
	const form, object = "wait=3s&mode=read&key=42", `{"wait":"3s","mode":"read","key":"42"}`
	for name, request := range map[string]struct{ path, body, contentType string }{
		"query":                    {path: "files/acquire?" + form},
		"form":                     {body: form},
		"JSON":                     {body: object, contentType: "application/json; charset=utf-8"},
		"JSON labeled a form":      {body: object, contentType: "application/x-www-form-urlencoded"},
		"form labeled JSON":        {body: form, contentType: "application/json"},
		"JSON labeled text":        {body: object, contentType: "text/plain;charset=UTF-8"},
		"query and form":           {path: "files/acquire?wait=3", body: "mode=read&key=42"},
		"query and JSON":           {path: "files/acquire?key=42", body: `{"mode":"read","wait":3}`},
		"repeats that agree":       {path: "files/acquire?wait=3&mode=READ", body: form},
		"query and an empty JSON":  {path: "files/acquire?" + form, body: "{}"},
		"query and a null":         {path: "files/acquire?" + form, body: "null"},
		"query and a newline":      {path: "files/acquire?" + form, body: "\n"},
		"numbers":                  {body: `{"wait":3.0,"mode":"read","key":42}`},
		"milliseconds":             {body: "wait=3000ms&mode=read&key=42"},
		"capitals":                 {path: "Files/acquire", body: "Wait=3S&MODE=READ&key=42"},
		"nulls and false":          {body: `{"wait":3,"mode":"read","key":"42","ttl":null,"permits":null,"hold":false}`},
		"Python's False":           {body: form + "&hold=False"},
		"an unset container":       {body: form + "&container="},
		"a trailing newline":       {body: form + "\n"},
		"trailing spaces":          {body: form + "  \n \n"},
		"a form of lines":          {body: "key=42\r\n&wait=3&\r\nmode=read\r\n"},
		"stray ampersands":         {body: "&" + form + "&& "},
		"spaces around values":     {body: "wait= 3 &mode= read&key=42"},
		"a Windows file":           {body: "\ufeff{\r\n\t\"wait\": 3,\r\n\t\"mode\": \"read\",\r\n\t\"key\": \"42\"\r\n}\r\n"},
		"a trailing slash":         {path: "files/acquire/", body: form},
		"a doubled slash":          {path: "files//acquire", body: form},
		"a newline after the name": {path: "files%0A/acquire", body: form},
		"its own namespace":        {body: form + "&namespace=default"},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t)
			if request.path == "" {
				request.path = "files/acquire"
			}
			got := p.want(p.call("POST", "/v1/locks/"+request.path, request.body, "Content-Type", request.contentType), 200)
			p.equal([]any{got.Lock, got.Wait, got.Mode, got.Key, got.Hold, got.TTL}, []any{"files", "3s", "read", "42", false, ""})
		})
	}
}

func TestAWrongOptionIsNamedAndNothingIsTaken(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for _, c := range []struct{ lock, body, cause string }{
		{"mutex", "timeout=3", `unknown option "timeout"`},
		{"mutex", `{"timeout":3}`, `unknown option "timeout"`},
		{"mutex", "wait=soon", "option wait"},
		{"mutex", "wait=-1", "option wait"},
		{"mutex", "wait=", "option wait"},
		{"mutex", "wait=NaN", "option wait"},
		{"mutex", "wait=1e99", "option wait"},
		{"mutex", "wait=1,5", "option wait"},
		{"mutex", "wait=1&wait=2", "wait is given twice"},
		{"mutex", `{"wait":1,"wait":2}`, "wait is given twice"},
		{"mutex", `{"wait":[1]}`, `option "wait" takes one plain value`},
		{"mutex", `{"wait":1`, "JSON is malformed"},
		{"mutex", `{"wait":1}{"wait":2}`, "JSON is malformed"},
		{"mutex", `{'wait':1}`, "JSON is malformed"},
		{"mutex", "ttl=0", "option ttl"},
		{"mutex", "hold=maybe", "option hold"},
		{"mutex", "reenter=", "option reenter"},
		{"mutex", "namespace=a/b", "option namespace"},
		{"mutex", "mode=read", "option mode"},
		{"mutex", "permits=1", "option permits"},
		{"mutex", "key=a", "option key"},
		{"rw", "mode=shared", "option mode"},
		{"three", "permits=0", "option permits"},
		{"three", "permits=1.5", "option permits"},
		{"orders", "", "add the option key"},
		{"orders", "key=", "add the option key"},
		{"orders", "key=100%", `option "key" is not URL-encoded`},
		{"orders", "key=%ff", "not UTF-8"},
		{"orders", "{\"key\":\"\xff\"}", "not UTF-8"},
		{"orders", "key=a\nwait=0", `option "key" runs over several lines`},
	} {
		p.want(p.acquire(c.lock, c.body), 400, "invalid", c.cause)
	}
	p.want(p.call("POST", "/v1/locks/mutex/acquire?wait=1", "wait=2"), 400, "wait is given twice")
	p.equal(len(p.get("/v1/leases").Leases), 0)

	id := p.want(p.acquire("mutex", ""), 200).ID
	p.want(p.call("POST", "/v1/leases/"+id+"/renew", "ttl=5s"), 400, `unknown option "ttl"`)
	p.want(p.call("POST", "/v1/leases/"+id+"/release?force=true", ""), 400, `unknown option "force"`)
	p.want(p.release(id), 204)
}

func TestKeysAreComparedByteForByte(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for _, key := range []string{"a", "A", " a", "a\n", "a b", "a+b", "a%20b", "a/b", "..", "a&wait=1", "\x00", "\u00e9", "e\u0301", "🔒", `"<a>"`, "null"} {
		p.equal(p.want(p.acquire("orders", "wait=0&key="+url.QueryEscape(key)), 200).Key, key)
		object, _ := json.Marshal(map[string]any{"wait": 0, "key": key})
		p.want(p.acquire("orders", string(object)), 409, "busy")
	}
}

func TestAnIDAsScriptsKeepIt(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	for _, kept := range []string{"%s\n", "%s\r\n", `"%s"`, " %s "} {
		id := p.want(p.acquire("mutex", "wait=0"), 200).ID
		p.want(p.release(url.PathEscape(fmt.Sprintf(kept, id))), 204)
	}
}

func TestLimitsAdmitTheirValueAndNoMore(t *testing.T) {
	t.Parallel()
	locks := func(count int) string {
		var list []string
		for i := range count {
			list = append(list, fmt.Sprintf(`{"name":"orders","key":%d}`, i))
		}
		return `{"locks":[` + strings.Join(list, ",") + `]}`
	}
	padded := func(size int) string { return "{}" + strings.Repeat(" ", size-2) }
	for name, c := range map[string]struct {
		limit, at, past int
		cause           string
		ask             func(p *pod, size int) answer
	}{
		"locks":   {32, 200, 400, "at most 32", func(p *pod, n int) answer { return p.acquireMany(locks(n)) }},
		"key":     {256, 200, 400, "limit is 256", func(p *pod, n int) answer { return p.acquire("orders", "key=é"+strings.Repeat("k", n-2)) }},
		"owner":   {256, 200, 400, "limit is 256", func(p *pod, n int) answer { return p.acquire("mutex", "owner="+strings.Repeat("o", n)) }},
		"permits": {1000, 409, 400, "1 to 1000", func(p *pod, n int) answer { return p.acquire("three", fmt.Sprint("permits=", n)) }},
		"body":    {64 << 10, 200, 413, "64 KiB", func(p *pod, n int) answer { return p.acquire("mutex", padded(n)) }},
		"query": {64 << 10, 200, 413, "64 KiB", func(p *pod, n int) answer {
			return p.call("POST", "/v1/locks/mutex/acquire?"+strings.Repeat("&", n), "")
		}},
		"chunked body": {64 << 10, 200, 413, "64 KiB", func(p *pod, n int) answer {
			request := p.request(p.t.Context(), "POST", "/v1/locks/mutex/acquire", padded(n))
			request.ContentLength = -1
			return p.send(request)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			p := newPod(t)
			p.want(c.ask(p, c.limit+1), c.past, c.cause)
			p.want(c.ask(p, c.limit), c.at)
		})
	}
}

func TestAHugeBodyIsRefusedBeforeItIsSent(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	request := p.request(t.Context(), "POST", "/v1/locks/mutex/acquire", "")
	body, neverWritten := io.Pipe()
	defer neverWritten.Close()
	request.Body, request.ContentLength = body, 1<<30
	p.want(p.send(request), 413, "too_large")
}

func TestAFullSidecarRefusesAtOnceAndRecovers(t *testing.T) {
	t.Parallel()
	p := newPod(t)
	p.want(p.acquire("mutex", ""), 200)
	p.want(p.release(p.fill()), 204)
	waiter := later(func() answer { return p.acquire("mutex", "") })
	p.awaitOccupancy("mutex", 1, 1)
	p.want(p.acquire("mutex", ""), 429, "too_many", "20000")

	p.locks.Close(ref("mutex"), "")
	p.want(<-waiter, 409, "lock_deleted")
	p.want(p.acquire("rw", ""), 200)
}
