package commands

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/zklease/zklease/test/testbed"
)

func TestWithNoSidecarNoLockInMemoryIsSuggested(t *testing.T) {
	t.Parallel()
	said := start(t, stoppedServer(t).API, "run", "db", "--wait", "0", "--", "true").exits(69).says("zklease.dev/inject").stderr()
	if strings.Contains(said, "zklease dev") {
		t.Error("it suggests a lock that excludes no one in the cluster")
	}
}

func TestAWrongCommandLineExitsWith64(t *testing.T) {
	t.Parallel()
	api := stoppedServer(t).API
	for line, want := range map[string]string{
		"rnu db -- true":  `unknown command "rnu"`,
		"-- run db":       `unknown command "run"`,
		"--bogus":         "see zklease --help",
		"status --bogus":  "see zklease status --help",
		"run --bogus":     "see zklease run --help",
		"version now":     "see zklease version --help",
		"dev --valid-for": "see zklease dev --help",
		"sidecar now":     "see zklease sidecar --help",
		"completion bahs": `unknown command "bahs"`,
		"pod prbe":        `unknown command "prbe"`,
		"pod probe":       "see zklease pod probe --help",
	} {
		t.Run(line, func(t *testing.T) { start(t, api, strings.Fields(line)...).exits(64).says(want) })
	}
	for _, line := range []string{"", "--help", "--version", "help run", "run -h", "completion"} {
		start(t, api, strings.Fields(line)...).exits(0).prints("zklease")
	}
	start(t, api, "dev", "-f", "testdata/absent.yaml").exits(1)
}

func TestHeldTellsANamespacesLockFromItsNamesake(t *testing.T) {
	t.Parallel()
	api := newServer(t, "-f", "testdata/shared.yaml", "--namespace", "shop").API
	api.MustAcquire(t, "db", "namespace=platform")
	start(t, api, "status", "db", "--held").exits(1)
	start(t, api, "status", "db", "--held", "--namespace", "shop").exits(1)
	start(t, api, "status", "db", "--held", "--namespace", "platform").exits(0)
	api.MustAcquire(t, "db")
	start(t, api, "status", "db", "--held").exits(0)
}

func TestHeldWorksWithASidecarThatDoesNotTellItsNamespace(t *testing.T) {
	t.Parallel()
	released := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, `{"leases":[{"id":"a","lock":"db","namespace":"shop","token":1}]}`)
	}))
	defer released.Close()
	api := testbed.API{URL: released.URL}
	start(t, api, "status", "db", "--held").exits(0)
	start(t, api, "status", "db", "--held", "--namespace", "platform").exits(1)
}
