package httpapi

import (
	"encoding/json"
	"errors"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/lease"
)

func readAcquire(query, body, contentType string) (want lease.Want, options lease.Options, err error) {
	r := httptest.NewRequest(http.MethodPost, "/", strings.NewReader(body))
	r.URL.RawQuery = query
	r.Header.Set("Content-Type", contentType)
	options, err = fields{}.withWant(&want).readRequest(r)
	return want, options, err
}

// Whatever comes, it is refused as the caller's fault or its options are within their bounds.
func FuzzOptions(f *testing.F) {
	f.Add("wait=3&mode=READ", "key=a+b&ttl=1.5m\n", "")
	f.Add("wait=1e400", `{"permits":2.0,"hold":true,"owner":null,"key":"\ud83d\udd12"}`, "application/json")
	f.Add("", "--b\r\nContent-Disposition: form-data; name=\"wait\"\r\n\r\n3\r\n--b--\r\n", "multipart/form-data; boundary=b")
	f.Add("%", "\ufeff[{", "")
	f.Fuzz(func(t *testing.T, query, body, contentType string) {
		want, options, err := readAcquire(query, body, contentType)
		if err != nil {
			if !errors.Is(err, lock.ErrInvalid) && !errors.Is(err, lock.ErrTooLarge) {
				t.Fatalf("blamed on the store: %v", err)
			}
			return
		}
		for _, text := range []string{want.Key, options.Owner, options.Container} {
			if len(text) > 256 || !utf8.ValidString(text) {
				t.Errorf("took the text %q", text)
			}
		}
		if options.Wait < 0 && options.Wait != lease.Forever || options.TTL != 0 && options.TTL < time.Millisecond ||
			max(options.Wait, options.TTL) > lock.MaxDuration || want.Permits < 0 || want.Permits > 1000 || strings.Contains(want.Namespace, "/") {
			t.Errorf("took %+v and %+v", want, options)
		}
	})
}

// A value means the same in the query, in a form and in JSON.
func FuzzEncodingsAgree(f *testing.F) {
	names := []string{"key", "wait", "ttl", "hold", "mode", "permits", "owner", "container", "reenter", "namespace"}
	for i, value := range []string{"a&b=c\n", "0.5", "1h", "True", "READ", "3", " me ", "{", `"id"`, "team"} {
		f.Add(uint8(i), value)
	}
	f.Fuzz(func(t *testing.T, which uint8, value string) {
		if !utf8.ValidString(value) || len(value) > 1000 {
			return
		}
		name := names[int(which)%len(names)]
		form := url.Values{name: {value}}.Encode()
		object, _ := json.Marshal(map[string]string{name: value})
		want, options, err := readAcquire(form, "", "")
		if name == "key" && err == nil && want.Key != value {
			t.Errorf("key %q became %q", value, want.Key)
		}
		for _, body := range []string{form, form + "\r\n", string(object)} {
			if bodyWant, bodyOptions, bodyErr := readAcquire("", body, ""); bodyWant != want || bodyOptions != options || (bodyErr == nil) != (err == nil) {
				t.Errorf("the body %q gave %+v %+v %v, and the query %+v %+v %v", body, bodyWant, bodyOptions, bodyErr, want, options, err)
			}
		}
	})
}

// Every lock of a list that is taken has a name that is safe in a ZooKeeper path, and is there once.
func FuzzLockList(f *testing.F) {
	f.Add(`["a",{"name":"B ","mode":"read"},{"name":"a","key":1,"namespace":"team"}]`)
	f.Add(`[null,[],"../a"]`)
	f.Fuzz(func(t *testing.T, list string) {
		wants, err := parseWants(list, "default")
		if err != nil {
			if status := ProblemOf(err).Status; status != http.StatusBadRequest && status != http.StatusNotFound {
				t.Fatalf("a %d: %v", status, err)
			}
			return
		}
		places := map[lease.Want]bool{}
		for _, want := range wants {
			places[lease.Want{Ref: want.Ref, Key: want.Key}] = true
			for _, name := range []string{want.Namespace, want.Name} {
				if name == "" || name[0] == '.' || url.PathEscape(name) != name {
					t.Errorf("took the name %q", name)
				}
			}
		}
		if len(places) != len(wants) || len(wants) == 0 || len(wants) > 32 {
			t.Errorf("took %+v", wants)
		}
	})
}
