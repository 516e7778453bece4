package podcmd

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
)

func run(args ...string) error {
	command := Command()
	command.SetArgs(args)
	command.SetOut(io.Discard)
	command.SetErr(io.Discard)
	return command.Execute()
}

func TestCopyRunsAndCanBeReplacedWhileOpen(t *testing.T) {
	dir := t.TempDir()
	target := filepath.Join(dir, "zklease")
	if err := run("copy-cli", dir); err != nil {
		t.Fatal(err)
	}
	first, err := os.Open(target)
	if err != nil {
		t.Fatal(err)
	}
	defer first.Close()
	if err := run("copy-cli", dir); err != nil {
		t.Fatal(err)
	}

	before, _ := first.Stat()
	after, err := os.Stat(target)
	if err != nil || os.SameFile(before, after) || after.Mode().Perm() != 0o755 {
		t.Errorf("want a new file that anyone may run, got %v, %v", after, err)
	}
	if out, err := exec.Command(target, "-test.list=Copy").CombinedOutput(); err != nil || !strings.Contains(string(out), t.Name()) {
		t.Errorf("the copy printed %q, %v", out, err)
	}
}

func TestProbePassesOnlyOnAHealthySidecar(t *testing.T) {
	mux := http.NewServeMux()
	mux.HandleFunc("GET /healthz", func(http.ResponseWriter, *http.Request) {})
	server := httptest.NewServer(mux)
	if err := run("probe", server.URL); err != nil {
		t.Errorf("healthy: %v", err)
	}
	if err := run("probe", server.URL+"/other"); err == nil {
		t.Error("passed on a 404")
	}
	server.Close()
	if err := run("probe", server.URL); err == nil {
		t.Error("passed with nothing listening")
	}
}

func TestCopyWaitsUntilTheSidecarAnswers(t *testing.T) {
	var calls atomic.Int64
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		if calls.Add(1) < 3 {
			w.WriteHeader(http.StatusServiceUnavailable)
		}
	}))
	defer server.Close()
	if err := run("copy-cli", t.TempDir(), "--await", server.URL); err != nil || calls.Load() != 3 {
		t.Errorf("got %v after %d calls, want success at the third", err, calls.Load())
	}
}
