package commands

import (
	"encoding/json"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/zklease/zklease/sidecar/client"
	"github.com/zklease/zklease/test/testbed"
)

func TestAnAcquiredLeaseOutlivesTheCommandUntilItIsReleased(t *testing.T) {
	t.Parallel()
	api := newServer(t).API
	start(t, api, "status", "db", "--held").exits(1).says("does not hold db")
	id := strings.TrimSpace(start(t, api, "acquire", "db", "--ttl", "1h").exits(0).stdout())
	start(t, api, "status", "db", "--held").exits(0)
	start(t, api, "acquire", "db", "--wait", "0").exits(75)
	start(t, api, "renew", id).exits(0)
	start(t, api, "release", id+"\n").exits(0)
	start(t, api, "release", id).exits(1).says("released already")
	start(t, api, "release", "").exits(64)
	api.MustAcquire(t, "db", "wait=0")
}

func TestAcquireGetsTheSameLeaseAfterALostReply(t *testing.T) {
	t.Parallel()
	api := newServer(t).API
	link := testbed.NewProxy(t, strings.TrimPrefix(api.URL, "http://"))
	for _, flags := range [][]string{nil, {"--wait", "0"}, {"--wait", "3s", "--ttl", "1h"}} {
		lost := link.LoseReply("/v1/acquire")
		id := start(t, testbed.API{URL: "http://" + link.Addr()}, append([]string{"acquire", "db"}, flags...)...).exits(0).stdout()
		<-lost
		awaitQueue(t, api, "db", 1, 0)
		api.MustRelease(t, strings.TrimSpace(id))
	}
}

func TestReleaseTellsThatALeaseHadBeenLost(t *testing.T) {
	t.Parallel()
	api := newServer(t).API
	var grant client.Grant
	testbed.Must(t, json.Unmarshal([]byte(start(t, api, "acquire", "db", "--ttl", "10ms", "-o", "json").exits(0).stdout()), &grant))
	if next := api.MustAcquire(t, "db"); grant.Token() == 0 || next.Token <= grant.Token() {
		t.Errorf("%v follows %+v", next, grant)
	}
	start(t, api, "renew", grant.ID).exits(76)
	start(t, api, "release", grant.ID).exits(76).says("ttl")
}

func TestStatusShowsHoldersAndWaitersAsText(t *testing.T) {
	t.Parallel()
	api := newServer(t).API
	api.MustAcquire(t, "orders", "key=42", "owner=%1B[2Jbilling")
	start(t, api, "acquire", "orders", "--key", "42", "--owner", "shipping")
	awaitQueue(t, api, "orders", 1, 1)

	want := `^default/orders: keyed Mutex, 1 held, 1 waiting\n\nSTATE.*\nholds +dev +"\\x1b\[2Jbilling" +42 .*\nwaits +dev +shipping +42 `
	if !regexp.MustCompile(want).MatchString(start(t, api, "status", "orders").exits(0).stdout()) {
		t.Errorf("the output does not match %s", want)
	}
	start(t, api, "status", "orders", "--key", "7").exits(0).prints("0 held")
	start(t, api, "status", "orders:key=42", "--held").exits(0)
	start(t, api, "status", "orders:key=7", "--held").exits(1)
	start(t, api, "status", "-o", "json").exits(0).prints(`"permits": 3`).prints(`"key": "42"`)
	start(t, api, "status", "nope").exits(69).says("has no lock")
	for _, name := range []string{".", "..", "../leases", "db?key=1"} {
		start(t, api, "status", name).exits(64).says("cannot name a lock")
	}
}

func TestVersionAndCompletion(t *testing.T) {
	t.Parallel()
	api := newServer(t).API
	start(t, api, "version").exits(0).prints("zklease version ")
	start(t, api, "completion", "bash").exits(0).prints("__start_zklease")
	start(t, api, "__complete", "run", "").exits(0).prints("vendor\tSemaphore")
	start(t, api, "__complete", "run", "config", "--mode", "").exits(0).prints("read\nwrite")
	if strings.Contains(start(t, api, "__complete", "run", "db", "--", "").exits(0).stdout(), "vendor") {
		t.Error("a lock is offered as the command")
	}
}

func TestDevLosesALeaseOnRequest(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	doomed, spared := s.MustAcquire(t, "vendor"), s.MustAcquire(t, "vendor")
	lose := func(path string) testbed.Reply { return s.Call(t.Context(), http.MethodPost, path, "") }
	testbed.Must(t, lose("/v1/locks/vendor/lose?key=1").Want(http.StatusBadRequest))
	testbed.Must(t, lose("/v1/leases/"+doomed.ID+"/lose").Want(http.StatusNoContent))
	testbed.Must(t, lose("/v1/leases/"+doomed.ID+"/lose").Want(http.StatusNotFound))
	testbed.Must(t, lose("/v1/locks/db/lose").Want(http.StatusNotFound))
	testbed.Must(t, s.Release(t.Context(), doomed.ID).Want(http.StatusGone))
	s.MustRelease(t, spared.ID)
}

func TestDevTokensRiseAcrossARestart(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	before := s.MustAcquire(t, "db")
	s.Stop()
	testbed.Must(t, s.Start())
	testbed.Must(t, s.Look(t.Context(), before.ID).Want(http.StatusGone))
	if after := s.MustAcquire(t, "db"); after.Token <= before.Token {
		t.Errorf("token %d follows %d", after.Token, before.Token)
	}
}
