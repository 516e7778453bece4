package redisstore_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/redisstore"
	"github.com/zklease/zklease/test/testbed"
)

func TestCheckNamesWhatIsWrongWithAServer(t *testing.T) {
	for name, c := range map[string]struct {
		options testbed.RedisOptions
		kind    error
		says    string
	}{
		"sound":       {},
		"allkeys-lru": {testbed.RedisOptions{Config: []string{"maxmemory-policy allkeys-lru"}}, redisstore.ErrUnsuitable, "allkeys-lru"},
		"volatile":    {testbed.RedisOptions{Config: []string{"maxmemory-policy volatile-ttl"}}, redisstore.ErrUnsuitable, "noeviction"},
		"sentinel":    {testbed.RedisOptions{Sentinel: true}, redisstore.ErrUnsuitable, "--redis-primary"},
		"cluster":     {testbed.RedisOptions{Config: []string{"cluster-enabled yes", "cluster-port " + freePort(t)}}, redisstore.ErrUnsuitable, "Cluster"},
		"replica":     {testbed.RedisOptions{Config: []string{"replicaof 127.0.0.1 " + freePort(t)}}, lock.ErrUnavailable, "replica"},
		"no channels": {testbed.RedisOptions{Config: []string{"user default on nopass ~* resetchannels +@all"}}, lock.ErrUnavailable, "channel"},
		"password":    {testbed.RedisOptions{Config: []string{"requirepass secret"}}, lock.ErrUnavailable, "NOAUTH"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newSite(t, c.options)
			err := s.client.Check(t.Context())
			s.wantError(err, c.kind)
			if err != nil && !strings.Contains(err.Error(), c.says) {
				t.Fatalf("%q does not say %q", err, c.says)
			}
		})
	}
}

func freePort(t *testing.T) string {
	addr, err := testbed.FreeAddr()
	testbed.Must(t, err)
	return portOf(addr)
}

func portOf(addr string) string { return strings.TrimPrefix(addr, "127.0.0.1:") }

func writeFile(t *testing.T, text string) string {
	file := filepath.Join(t.TempDir(), "file")
	testbed.Must(t, os.WriteFile(file, []byte(text), 0o600))
	return file
}

func TestTheDocumentedUserCanDoAllOverTLS(t *testing.T) {
	page, err := os.ReadFile("../../../docs/backends.md")
	testbed.Must(t, err)
	user := strings.Replace(string(regexp.MustCompile(`(?m)^user zklease .*`).Find(page)), "PASSWORD", "secret", 1)
	certificates, err := testbed.WriteCertificates(t.TempDir())
	testbed.Must(t, err)
	s := newSite(t, testbed.RedisOptions{TLS: &certificates, Config: []string{"user default off", user}})
	config := redisstore.Config{Addresses: s.server.Addr, Database: 3, Username: "zklease", PasswordFile: writeFile(t, "secret\n"), CAFile: certificates.CAFile}
	server, err := config.Server()
	testbed.Must(t, err)
	s.client = newClient(t, *server)
	a, b := s.newPod("a", shortTTL), s.newPod("b", longTTL)
	a.def.Redis, b.def.Redis = server, server

	testbed.Must(t, s.client.Check(t.Context()))
	testbed.Must(t, s.client.Bar(t.Context(), s.def))
	held := a.mustAcquire()
	_, err = b.try()
	s.wantError(err, lock.ErrBusy)
	granted := b.queue(2)
	time.Sleep(shortTTL / 4) // a renews.
	used, err := s.client.InUse(t.Context(), []lock.Ref{{Namespace: "team", Name: "idle"}, s.def.Ref})
	testbed.Must(t, err)
	if diff := cmp.Diff([]lock.Ref{s.def.Ref}, used); diff != "" {
		t.Fatal(diff)
	}
	sample, err := s.client.Survey(t.Context(), s.def, "")
	testbed.Must(t, err)
	testbed.Must(t, s.client.Evict(t.Context(), s.def, sample.Places[:1]))
	testbed.Must(t, granted().Release(t.Context()))
	s.awaitLoss(held)

	distrustful := *server
	distrustful.Authorities = ""
	s.wantError(newClient(t, distrustful).Check(t.Context()), lock.ErrUnavailable)
}

func TestFlagsAsPeopleTypeThem(t *testing.T) {
	for want, config := range map[string]redisstore.Config{
		"Redis at cache:6379":                            {Addresses: " cache\n"},
		"Redis at [::1]:6379":                            {Addresses: "::1"},
		"Redis main of the sentinels a:26379,b:1":        {Addresses: "a, b:1,", Primary: "main"},
		"--redis is a URL":                               {Addresses: "redis://:hunter2@cache:6379"},
		"--redis lists several":                          {Addresses: "a,b"},
		`--redis has "cache:redis"`:                      {Addresses: "cache:redis"},
		"--redis is empty":                               {TLS: true},
		"--redis-username needs a password":              {Addresses: "cache", Username: "me"},
		"--redis-password-file: open":                    {Addresses: "cache", PasswordFile: filepath.Join(t.TempDir(), "absent")},
		"--redis-tls-ca-file holds no PEM":               {Addresses: "cache", CAFile: writeFile(t, "text")},
		"--redis-tls-ca-file is over 16 KiB: give only ": {Addresses: "cache", CAFile: writeFile(t, strings.Repeat("x", 20<<10))},
	} {
		var got string
		if server, err := config.Server(); err != nil {
			got = err.Error()
		} else {
			got = server.String()
		}
		if !strings.HasPrefix(got, want) || strings.Contains(got, "hunter2") {
			t.Errorf("%+v gives %q, want %q", config, got, want)
		}
	}
	if server, err := new(redisstore.Config).Server(); server != nil || err != nil {
		t.Errorf("no flags give %v, %v", server, err)
	}
}
