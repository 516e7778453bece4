package commands

import (
	"strings"
	"testing"
)

func TestWithNoSidecarNoLockInMemoryIsSuggested(t *testing.T) {
	t.Parallel()
	said := start(t, stoppedServer(t).API, "run", "db", "--wait", "0", "--", "true").exits(69).says("zklease.dev/inject").stderr()
	if strings.Contains(said, "zklease dev") {
		t.Error("it suggests a lock that excludes no one in the cluster")
	}
}
