package dev

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v3"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/test/testbed"
)

const header = "apiVersion: zklease.dev/v1alpha1\nkind: DistributedLock\n"

var quiet = slog.New(slog.DiscardHandler)

func TestLocksAreFoundAmongOtherManifests(t *testing.T) {
	text := "\ufeff---\n# nothing\n---\n{apiVersion: v1, kind: Service, spec: {type: NodePort}}\n---\n" +
		header + "metadata: {name: plain, labels: {a: b}}\nspec:\nstatus: {held: 1}\n---\n" +
		`{"apiVersion": "v1", "kind": "List", "items": [{"apiVersion": "zklease.dev/v1alpha1", "kind": "DistributedLock",
		  "metadata": {"name": "a.b--c", "namespace": "x"}, "spec": {"type": "Semaphore", "permits": 0, "keyed": true, "fairness": "Strict", "sharedWith": ["y"]}}]}` + "\n---\n"
	got, err := parse([]byte(strings.ReplaceAll(text, "\n", "\r\n")))
	testbed.Must(t, err)
	want := []declaration{
		{Definition: lock.Definition{Ref: lock.Ref{Name: "plain"}, Type: lock.Mutex}},
		{lock.Definition{Ref: lock.Ref{Namespace: "x", Name: "a.b--c"}, Type: lock.Semaphore, Keyed: true, Strict: true}, []string{"y"}},
	}
	if diff := cmp.Diff(want, got, cmp.AllowUnexported(declaration{})); diff != "" {
		t.Error(diff)
	}
}

func TestAMistakeInAManifestIsNamed(t *testing.T) {
	const named = header + "metadata: {name: db}\n"
	for text, want := range map[string]string{
		named + "spec: {type: semaphore, permits: 3}":     "spec.type",
		named + "spec: {type: Semaphore}":                 "needs spec.permits",
		named + "spec: {type: Semaphore, permits: 2.5}":   "whole number",
		named + "spec: {type: Semaphore, permits: '3'}":   "whole number",
		named + "spec: {type: Semaphore, permits: 10001}": "whole number",
		named + "spec: {permits: 3}":                      "only a Semaphore",
		named + "spec: {permit: 3}":                       `unknown field "spec.permit"`,
		named + "spec: {fairness: fair}":                  "spec.fairness",
		named + "spec: {sharedWith: ['*']}":               "spec.sharedWith",
		named + "spec: {keyed: often}":                    "spec.keyed",
		named + named:                                     "put --- between",
		header + "metadata: {name: db, namepsace: a}":     `unknown field "metadata.namepsace"`,
		header + "metadata:\n  name: db\n  spec: {}":      `unknown field "metadata.spec"`,
		named + "type: Semaphore":                         "go under spec",
		header + "metadata: {name: My_Lock}":              "metadata.name",
		header:                                            "metadata.name",
		"apiVersion: zklease.dev/v1\nkind: Lock":          "apiVersion: zklease.dev/v1alpha1",
		"just text":                                       "not a Kubernetes object",
		"a: [":                                            "line 1",
	} {
		if _, err := parse([]byte(text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s\ngave %v, want a message with %q", text, err, want)
		}
	}
}

func TestEverySampleAndEveryValueOfTheResourceIsAccepted(t *testing.T) {
	samples, err := readSource("../../../../config/samples")
	if testbed.Must(t, err); len(samples) == 0 {
		t.Error("no sample was read")
	}

	type schema struct {
		Properties map[string]schema
		Enum       []string
	}
	var crd struct {
		Spec struct {
			Versions []struct {
				Schema struct {
					Root schema `yaml:"openAPIV3Schema"`
				}
			}
		}
	}
	text, err := os.ReadFile("../../../../config/crd/zklease.dev_distributedlocks.yaml")
	testbed.Must(t, err)
	testbed.Must(t, yaml.Unmarshal(text, &crd))
	fields := crd.Spec.Versions[0].Schema.Root.Properties["spec"].Properties
	if len(fields) == 0 {
		t.Fatal("the resource's spec has no fields")
	}
	for name, field := range fields {
		for _, value := range append(field.Enum, "null") {
			value = strings.Replace(value, "Semaphore", "Semaphore, permits: 1", 1)
			if _, err := parse([]byte(header + "metadata: {name: db}\nspec: {" + name + ": " + value + "}")); err != nil {
				t.Error(err)
			}
		}
	}
}

func source(t *testing.T, text string) []string {
	file := filepath.Join(t.TempDir(), "locks.yaml")
	testbed.Must(t, os.WriteFile(file, []byte(text), 0o600))
	return []string{file}
}

func TestTheCallersNamespaceIsTheOneThatEveryLockNames(t *testing.T) {
	const inShop, inNone = header + "metadata: {name: a, namespace: shop}\n---\n", header + "metadata: {name: b}\n---\n"
	for _, test := range []struct{ text, flag, want string }{
		{inShop, "", "shop"}, {inNone, "", "default"}, {inShop + inNone, "", "default"}, {inShop, "other", "other"},
	} {
		c := config{sources: source(t, test.text), namespace: test.flag}
		if _, err := c.load(quiet); err != nil || c.namespace != test.want {
			t.Errorf("%+v gave %q, %v", test, c.namespace, err)
		}
	}
	if _, err := (&config{sources: source(t, "kind: Service")}).load(quiet); err == nil {
		t.Error("manifests without a lock were accepted")
	}
}

func TestOtherHostNamesAreAnsweredOnlyBeyondLoopbackAndWebPagesNever(t *testing.T) {
	for _, test := range []struct {
		listen, host, origin string
		want                 int
	}{
		{"127.0.0.1:7070", "localhost:7070", "", http.StatusNotFound},
		{"127.0.0.1:7070", "zklease:7070", "", http.StatusForbidden},
		{":7070", "zklease:7070", "", http.StatusNotFound},
		{":7070", "zklease:7070", "https://page.example", http.StatusForbidden},
	} {
		request, reply := httptest.NewRequest(http.MethodPost, "http://"+test.host+"/v1/acquire", nil), httptest.NewRecorder()
		if test.origin != "" {
			request.Header.Set("Origin", test.origin)
		}
		if guard(http.NotFoundHandler(), test.listen, quiet).ServeHTTP(reply, request); reply.Code != test.want {
			t.Errorf("%+v gave %d", test, reply.Code)
		}
	}
}
