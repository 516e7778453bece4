package commands

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/zklease/zklease/test/testbed"
)

func TestRunGivesTheCommandItsLeaseInputAndDescriptors(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	c := prepare(t, s.API, script(`echo "$ZKLEASE_LEASE $ZKLEASE_TOKEN $ZKLEASE_LIFELINE"; echo third >&3; read -r line; exit "$line"`)...)
	c.Env = append(c.Env, "ZKLEASE_TOKEN=outer", "ZKLEASE_CONTAINER=app")
	c.ExtraFiles = []*os.File{c.create("third")}
	input, err := c.StdinPipe()
	testbed.Must(t, err)
	given := strings.Fields(c.start().prints("\n").stdout())

	lease := s.Look(t.Context(), given[0])
	if len(given) != 2 || given[1] != fmt.Sprint(lease.Token) || !strings.Contains(lease.Body, `"owner":"sh","container":"app"`) {
		t.Errorf("the command got %q, and the lease is %v", given, lease)
	}
	fmt.Fprintln(input, 42)
	if c.exits(42); c.stderr() != "" || c.read("third") != "third\n" {
		t.Errorf("descriptor 3 got %q", c.read("third"))
	}
	s.MustAcquire(t, "db", "wait=0")
}

func TestRunExitCodes(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.MustAcquire(t, "orders", "key=taken", "owner=nightly")
	noInterpreter := filepath.Join(t.TempDir(), "script")
	testbed.Must(t, testbed.WriteExecutable(noInterpreter, "echo ran"))
	for _, test := range []struct {
		args string
		code int
		says string
	}{
		{"orders --key taken --wait 0 -- echo ran", 75, "nightly"},
		{"orders --key taken --wait 0.05 -- echo ran", 75, "nightly"},
		{"db orders:key=taken --skip-if-busy -- echo ran", 0, "skipped"},
		{"orders --skip-if-busy -- echo ran", 69, "is keyed"},
		{"db --mode read -- echo ran", 69, "only a ReadWrite lock has modes"},
		{"vendor --permits 4 -- echo ran", 69, "could never be granted"},
		{"db -- no-such-program", 127, "no-such-program"},
		{"db -- /etc/passwd", 126, "permission denied"},
		{"db -- " + noInterpreter, 126, "#!/bin/sh"},
		{"db echo ran", 64, "put --"},
		{"db sh -c date", 64, "put --"},
		{"db psql -h localhost", 64, "put --"},
		{"orders --key 7 --key 9 -- echo ran", 64, "orders:key=7 orders:key=9"},
		{"orders:key=7,key=9 -- echo ran", 64, `"7" already`},
		{"config --mode write --mode read -- echo ran", 64, `"write" already`},
		{"orders key=7 -- echo ran", 64, "with --key"},
		{"default/db -- echo ran", 64, "with --namespace"},
		{"db --", 64, "put --"},
		{"-- echo ran", 64, "name a lock"},
		{"db --wait soon -- echo ran", 64, "such as 500ms"},
		{"db --max-hold 0 -- echo ran", 64, "no limit"},
		{"db --on-lost shrug -- echo ran", 64, "terminate or continue"},
		{"vendor --permits 0 -- echo ran", 64, "1 or more"},
		{"orders --key= -- echo ran", 64, "empty"},
		{"orders:key=a,b -- echo ran", 64, "with --key"},
		{"db --url ftp://localhost -- echo ran", 64, "give one like"},
	} {
		c := start(t, s.API, strings.Fields("run "+test.args)...).exits(test.code)
		if c.stdout() != "" || !strings.Contains(c.stderr(), test.says) {
			t.Fatalf("it should say %q, and not run the command", test.says)
		}
	}
	start(t, s.API, "run", "-h").exits(0).prints("Usage:")
	start(t, s.API, "acquire", "db", "--", "echo", "ran").exits(64).says("use zklease run")
	start(t, s.API, script("kill -USR1 $$")...).exits(128 + int(syscall.SIGUSR1))
	s.MustAcquire(t, "db", "wait=0")
}

func TestRunTakesSeveralLocksAndReenters(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	c := start(t, s.API, "run", " DB ", "orders:key=a:b=c", "config:mode=read", "vendor:permits=2", "--", "sh", "-c",
		`echo "$ZKLEASE_TOKEN" && "$ZKLEASE" status && "$ZKLEASE" run config --mode read --reenter "$ZKLEASE_LEASE" -- echo inner`).exits(0)
	for _, want := range []string{`^\d+,\d+,\d+,\d+\n`, `orders +sh +a:b=c `, `config +sh +- +read `, `vendor +sh +- +2 `, `inner\n$`} {
		if !regexp.MustCompile(want).MatchString(c.stdout()) {
			t.Errorf("the output does not match %s", want)
		}
	}
}

func TestRunSaysWhoHoldsTheLockWhileItWaits(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	holder := s.MustAcquire(t, "db", "owner=nightly")
	c := start(t, s.API, script("echo ran")...).says(`waiting for db: held by pod dev ("nightly")`)
	s.MustRelease(t, holder.ID)
	c.exits(0).prints("ran")
}

func TestRunWaitsAFewSecondsForALockOrASidecarThatIsOnItsWay(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	late := start(t, s.API, "run", "late", "--", "echo", "ran").says("not declared yet")
	never := start(t, s.API, "run", "never", "--skip-if-busy", "--", "echo", "ran")
	nowhere := start(t, stoppedServer(t).API, script("echo ran")...)

	s.Kill()
	manifest := filepath.Join(t.TempDir(), "late.yaml")
	testbed.Must(t, os.WriteFile(manifest, []byte("{apiVersion: zklease.dev/v1alpha1, kind: DistributedLock, metadata: {name: late}}"), 0o600))
	s.Command = append(s.Command, manifest)
	testbed.Must(t, s.Start())

	late.exits(0).prints("ran")
	never.exits(69)
	nowhere.exits(69).says("zklease.dev/inject")
}

func TestRunEndsWhatTheCommandLeftBehindBeforeItReleases(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	c := start(t, s.API, script(strings.Replace(stubborn, "echo terminated", "exit 3", 1), "--kill-after", "200ms")...).prints("ready")
	granted := c.successor(s.API)
	c.signal(syscall.SIGTERM)
	granted()
	c.exits(3)
}

func TestRunEndsTheCommandAtMaxHold(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	c := start(t, s.API, script(stubborn, "--max-hold", "1s", "--kill-after", "200ms")...).exits(124).says("--max-hold")
	if c.treeLives() {
		t.Error("the tree lives on")
	}
	s.MustAcquire(t, "db", "wait=0")
}

func TestRunEndsTheCommandWhenTheLeaseIsLost(t *testing.T) {
	t.Parallel()
	s := newServer(t, "--valid-for", "3s")
	c := start(t, s.API, script(stubborn, "--kill-after", "1h")...).prints("ready")
	granted := c.successor(s.API)
	s.lose(t, "db")
	granted()
	c.exits(76).prints("terminated").says("was asked to lose it")
}

func TestRunLetsTheCommandContinueIfAskedTo(t *testing.T) {
	t.Parallel()
	s := newServer(t, "--valid-for", "2s")
	c := prepare(t, s.API, script("echo ready; cat; echo finished", "--on-lost=continue")...)
	input, err := c.StdinPipe()
	testbed.Must(t, err)
	c.start().prints("ready")
	s.lose(t, "db")
	c.says("continues, unprotected")
	s.MustAcquire(t, "db")
	input.Close()
	c.exits(76).prints("finished").says("exited with 0")
}

func TestRunKillsACommandWhoseLeaseSomeoneElseReleased(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	c := start(t, s.API, script(`trap '' TERM; echo "$ZKLEASE_LEASE"; exec sleep 300`, "--kill-after", "1h")...).prints("\n")
	testbed.Must(t, s.Release(t.Context(), strings.TrimSpace(c.stdout())).Want(http.StatusNoContent))
	c.exits(76).says("another caller released it")
}
