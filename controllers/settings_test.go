package controllers_test

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/controllers"
	"github.com/zklease/zklease/controllers/state"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

func TestAllowedPathsMustBePlainAndAbsolute(t *testing.T) {
	for _, path := range []string{"curator", "/curator/*"} {
		config := controllers.Config{AllowedPaths: []string{"/good", path}}
		if err := config.Validate(); err == nil || !strings.Contains(err.Error(), `--allowed-paths has "`+path) {
			t.Errorf("%s: %v", path, err)
		}
	}
}

func TestTheStateSecret(tt *testing.T) {
	t := parallelTeam(tt)
	store, err := state.Load(t.Context(), stack.Client, t.namespace)
	t.must(err)
	want := state.Record{Leader: "a", Tree: "b", TokenOffset: 64, HighestEpoch: 7, LongestSession: 40 * time.Second}
	_, err = store.Update(t.Context(), func(record *state.Record) error { *record = want; return nil })
	t.must(err)
	unchanged := func(*state.Record) error { return nil }

	secret := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: t.namespace, Name: state.SecretName}}
	t.must(stack.Client.Delete(t.Context(), secret))
	_, err = store.Update(t.Context(), unchanged)
	t.must(err)
	replica, err := state.Load(t.Context(), stack.Client, t.namespace)
	t.must(err)
	if got, err := replica.Update(t.Context(), unchanged); err != nil || got != want || !bytes.Equal(replica.Key, store.Key) {
		t.Errorf("a deleted Secret came back as %+v (%v), or with another key", got, err)
	}

	edit := func(key, value string) error {
		t.must(stack.Client.Get(t.Context(), client.ObjectKeyFromObject(secret), secret))
		secret.Data[key] = []byte(value)
		t.must(stack.Client.Update(t.Context(), secret))
		_, err := store.Update(t.Context(), unchanged)
		return err
	}
	if err := edit("tokenOffset", "-1"); err == nil || !strings.Contains(err.Error(), `tokenOffset is "-1"`) {
		t.Errorf("a negative offset: %v", err)
	}
	t.must(edit("tokenOffset", "128\n"))
	t.must(wantError(edit("key", "some other key that is long enough"), state.ErrKeyChanged))
}

func TestCredentialsFollowARenewedCertificate(tt *testing.T) {
	t := parallelTeam(tt)
	store, err := state.Load(t.Context(), stack.Client, t.namespace)
	t.must(err)
	file := filepath.Join(t.TempDir(), "authority")
	for _, authority := range []string{"first", "renewed"} {
		t.must(os.WriteFile(file, []byte(authority), 0o600))
		t.must(store.EnsureCredentials(t.Context(), t.namespace, zksession.Config{TLSCAFile: file}))
		var secret corev1.Secret
		t.must(stack.Client.Get(t.Context(), client.ObjectKey{Namespace: t.namespace, Name: state.CredentialsSecret}, &secret))
		want := map[string][]byte{"ca.crt": []byte(authority), "credentials": []byte(zkformat.NamespaceCredentials(store.Key, t.namespace) + "\n")}
		if diff := cmp.Diff(want, secret.Data); diff != "" {
			t.Error(diff)
		}
	}
}
