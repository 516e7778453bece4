package controllers_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/zklease/zklease/api/v1alpha1"
)

func manifest(t *testing.T, text string) *unstructured.Unstructured {
	t.Helper()
	object := &unstructured.Unstructured{}
	if err := yaml.Unmarshal([]byte(text), object); err != nil {
		t.Fatal(err)
	}
	object.SetNamespace("default")
	return object
}

const header = "apiVersion: zklease.dev/v1alpha1\nkind: DistributedLock\nmetadata: {generateName: lock-}\n"

func checkRefusal(t *testing.T, input string, err error, want string) {
	t.Helper()
	switch {
	case want == "" && err != nil:
		t.Errorf("%s was refused: %v", input, err)
	case want != "" && (err == nil || !strings.Contains(err.Error(), want)):
		t.Errorf("%s: got %v, want a refusal that says %q", input, err, want)
	}
}

func TestAbsentSpecIsAMutex(t *testing.T) {
	t.Parallel()
	for _, spec := range []string{"", "spec:", "spec: {}"} {
		object := manifest(t, header+spec)
		if err := stack.Client.Create(t.Context(), object, client.DryRunAll); err != nil {
			t.Fatal(err)
		}
		if got, _, _ := unstructured.NestedString(object.Object, "spec", "type"); got != string(v1alpha1.Mutex) {
			t.Errorf("%q has the type %q", spec, got)
		}
	}
}

func TestBadSpecsAreRefusedWithTheCure(t *testing.T) {
	t.Parallel()
	for spec, want := range map[string]string{
		`{type: Semaphore, permits: 0}`:          "",
		`{type: Semaphore}`:                      "a Semaphore needs permits",
		`{permits: 3}`:                           "set type to Semaphore",
		`{type: Semaphore, permits: -1}`:         "greater than or equal to 0",
		`{type: Semaphore, permits: 10001}`:      "less than or equal to 10000",
		`{type: mutex}`:                          `supported values: "Mutex"`,
		`{path: "/a.b/..c/größe x"}`:             "",
		`{backend: Redis, type: ReentrantMutex}`: "",
		`{backend: Redis, type: ReadWrite}`:      "one key with one holder",
		`{backend: Redis, path: /a}`:             "cannot see one in Redis",
		`{backend: Redis, access: Open}`:         "cannot see one in Redis",
		`{path: curator/lock}`:                   "begin it with a slash",
		`{path: /curator/lock/}`:                 "nor end with one",
		`{path: /a//b}`:                          "double a slash",
		`{path: /}`:                              "write path like",
		`{path: /a/../zklease}`:                  "no relative paths",
		`{path: "/a\n"}`:                         "line breaks",
		`{path: "/a/🔒"}`:                         "emoji",
		`{sharedWith: [a, b-2]}`:                 "",
		`{sharedWith: ["*"]}`:                    "without wildcards",
		`{sharedWith: [a, a]}`:                   "Duplicate value",
	} {
		err := stack.Client.Create(t.Context(), manifest(t, header+"spec: "+spec), client.DryRunAll)
		checkRefusal(t, spec, err, want)
	}
}

func TestWhatMayChange(t *testing.T) {
	t.Parallel()
	for _, c := range []struct{ before, patch, want string }{
		{`{type: Semaphore, permits: 1}`, `{"permits":0,"fairness":"Strict","sharedWith":["a"]}`, ""},
		{`{}`, `{"keyed":false,"access":"Namespace"}`, ""},
		{`{}`, `{"type":"ReadWrite"}`, "type cannot change"},
		{`{type: ReadWrite}`, `null`, "type cannot change"},
		{`{}`, `{"path":"/a"}`, "path cannot change"},
		{`{path: /a}`, `{"path":null}`, "path cannot change"},
		{`{}`, `{"backend":"Redis"}`, "backend cannot change"},
		{`{backend: Redis}`, `{"backend":null}`, "backend cannot change"},
		{`{}`, `{"keyed":true}`, "keyed cannot change"},
		{`{}`, `{"access":"Open"}`, "access cannot change"},
		{`{access: Open}`, `{"access":null}`, "access cannot change"},
	} {
		object := manifest(t, header+"spec: "+c.before)
		if err := stack.Client.Create(t.Context(), object); err != nil {
			t.Fatal(err)
		}
		err := stack.Client.Patch(t.Context(), object, client.RawPatch(types.MergePatchType, []byte(`{"spec":`+c.patch+`}`)))
		checkRefusal(t, c.before+" to "+c.patch, err, c.want)
	}
}

func TestSamplesAreValid(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob("../config/samples/*.yaml")
	if err != nil || len(files) == 0 {
		t.Fatalf("found no samples: %v", err)
	}
	for _, file := range files {
		text, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		err = stack.Client.Create(t.Context(), manifest(t, string(text)), client.DryRunAll, client.FieldValidation("Strict"))
		checkRefusal(t, file, err, "")
	}
}
