package commands

import (
	"fmt"
	"net/http"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zklease/zklease/test/testbed"
)

func TestTheWrapperGetsSignalsWhileItWaitsAndWhileItHolds(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	for _, signal := range []syscall.Signal{syscall.SIGTERM, syscall.SIGINT, syscall.SIGQUIT} {
		holder := prepare(t, s.API, script(
			`trap 'echo usr1' USR1; trap 'exit 7' INT QUIT;`+strings.Replace(stubborn, "echo terminated", "exit 7", 1), "--kill-after", "100ms")...).start().prints("ready")

		waiter := prepare(t, s.API, script("echo ran")...).start()
		awaitQueue(t, s.API, "db", 1, 1)
		waiter.signal(signal)
		if waiter.exits(128+int(signal)).stdout() != "" {
			t.Fatal("the waiter's command ran")
		}
		awaitQueue(t, s.API, "db", 1, 0)

		granted := holder.successor(s.API)
		holder.signal(syscall.SIGUSR1)
		holder.prints("usr1").signal(signal)
		lease := granted()
		holder.exits(7)
		s.MustRelease(t, lease)
		awaitQueue(t, s.API, "db", 0, 0)
	}
}

func TestTheWholeTreeDiesWithAKilledWrapperBeforeTheLockPassesOn(t *testing.T) {
	t.Parallel()
	for name, victim := range map[string]func(*call) int{
		"the wrapper": func(c *call) int { return c.Process.Pid },
		"its group":   func(c *call) int { return -c.Process.Pid },
		"its keeper":  (*call).keeper,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer(t, "--valid-for", "1h")
			c := start(t, s.API, script(stubborn)...).prints("ready")
			granted := c.successor(s.API)
			pid, killed := victim(c), time.Now()
			testbed.Must(t, syscall.Kill(pid, syscall.SIGKILL))
			granted()
			t.Logf("the lock passed on after %v", time.Since(killed))
		})
	}
}

// keeper is the parent of the stubborn script.
func (c *call) keeper() (pid int) {
	_, err := fmt.Sscanf(c.stdout(), "ready %d", &pid)
	testbed.Must(c.t, err)
	return pid
}

func TestAKilledWaiterLeavesTheQueue(t *testing.T) {
	t.Parallel()
	s := newServer(t)
	s.MustAcquire(t, "db")
	c := start(t, s.API, script("echo ran")...)
	awaitQueue(t, s.API, "db", 1, 1)
	c.signal(syscall.SIGKILL)
	awaitQueue(t, s.API, "db", 1, 0)
}

func TestAStoppedWrapperStillEndsItsCommand(t *testing.T) {
	t.Parallel()
	s := newServer(t, "--valid-for", "3s")
	c := start(t, s.API, script(stubborn)...).prints("ready")
	granted := c.successor(s.API)
	c.signal(syscall.SIGSTOP)
	s.lose(t, "db")
	granted()
	c.signal(syscall.SIGCONT)
	c.exits(76)
}

func TestAGrantThatWaitedInAFrozenWrappersBufferStartsNothing(t *testing.T) {
	t.Parallel()
	s := newServer(t, "--valid-for", "1s")
	holder := s.MustAcquire(t, "db")
	c := start(t, s.API, script("echo ran")...)
	awaitQueue(t, s.API, "db", 1, 1)
	keeper := childOf(t, c.Process.Pid)
	testbed.Must(t, syscall.Kill(keeper, syscall.SIGSTOP))
	thaw := func() { _ = syscall.Kill(keeper, syscall.SIGCONT) }
	defer thaw()
	awaitStopped(t, keeper)

	s.MustRelease(t, holder.ID)
	testbed.Eventually(t, func() error {
		return s.Call(t.Context(), http.MethodPost, "/v1/locks/db/lose", "").Want(http.StatusNoContent)
	})
	s.MustAcquire(t, "db")
	thaw()
	if c.exits(76).stdout() != "" {
		t.Error("the command ran")
	}
}

func ps(t *testing.T, args ...string) string {
	output, err := exec.Command("ps", args...).Output()
	testbed.Must(t, err)
	return strings.TrimSpace(string(output))
}

func childOf(t *testing.T, parent int) (child int) {
	for row := range strings.Lines(ps(t, "-A", "-o", "ppid=", "-o", "pid=")) {
		var ppid int
		if _, err := fmt.Sscan(row, &ppid, &child); err == nil && ppid == parent {
			return child
		}
	}
	t.Fatalf("process %d has no child", parent)
	return 0
}

func awaitStopped(t *testing.T, pid int) {
	testbed.Eventually(t, func() error {
		if state := ps(t, "-o", "stat=", "-p", fmt.Sprint(pid)); state[0] != 'T' {
			return fmt.Errorf("process %d is in state %s", pid, state)
		}
		return nil
	})
}

func TestNohupReachesTheCommand(t *testing.T) {
	t.Parallel()
	c := prepare(t, newServer(t).API)
	c.through(`nohup "$ZKLEASE" run db -- sh -c 'kill -HUP $$; echo survived'`).start().exits(0).prints("survived")
}

func TestChildrenThatTheWrapperInheritedAreSpared(t *testing.T) {
	t.Parallel()
	c := prepare(t, newServer(t).API)
	c.through(`exec 9>"$ALIVE"; sleep 30 & exec "$ZKLEASE" run db -- true 9>&-`).start().exits(0)
	if !c.treeLives() {
		t.Fatal("the shell's own child was killed")
	}
	testbed.Must(t, syscall.Kill(-c.Process.Pid, syscall.SIGKILL))
}

// through runs a shell script in place of the program.
func (c *call) through(text string) *call {
	c.Path, c.Args = "/bin/sh", []string{"sh", "-c", text}
	return c
}
