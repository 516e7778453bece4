package lock_test

import (
	"regexp"
	"testing"

	"github.com/zklease/zklease/internal/lock"
)

// Curator's users write these names into their own paths, so they can never change.
var keyNames = map[string]string{
	"Order-42_b": "Order-42_b",
	"a/b":        "a%2Fb",
	".":          "%2E",
	"..":         "%2E%2E",
	"a b+c":      "a%20b%2Bc",
	"100%":       "100%25",
	"%41":        "%2541",
	"é\n\x00":    "%C3%A9%0A%00",
	"🔒":          "%F0%9F%94%92",
}

func TestKeysHaveFixedNames(t *testing.T) {
	for key, want := range keyNames {
		if got := lock.EscapeKey(key); got != want {
			t.Errorf("%q is at %s, want %s", key, got, want)
		}
	}
}

func TestANameThatNoKeyHasIsRefused(t *testing.T) {
	for _, name := range []string{"a.b", "%41", "%2f", "%", "%2", "é"} {
		if key, ok := lock.UnescapeKey(name); ok {
			t.Errorf("%s was read as %q", name, key)
		}
	}
}

// A key that comes back from its name shares that name with no other.
func FuzzKeys(f *testing.F) {
	for key, name := range keyNames {
		f.Add(key)
		f.Add(name)
	}
	safe := regexp.MustCompile(`^([-\w]|%[0-9A-F]{2})*$`)
	f.Fuzz(func(t *testing.T, key string) {
		name := lock.EscapeKey(key)
		if back, ok := lock.UnescapeKey(name); !ok || back != key || !safe.MatchString(name) || len(name) > 3*len(key) {
			t.Errorf("%q is at %q, which was read as %q, %v", key, name, back, ok)
		}
	})
}
