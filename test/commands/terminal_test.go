package commands

import (
	"fmt"
	"io"
	"syscall"
	"testing"
	"time"

	"github.com/creack/pty"

	"github.com/zklease/zklease/test/testbed"
)

// atTerminal starts the call on a pseudo-terminal, and returns the keyboard.
func (c *call) atTerminal() io.Writer {
	keyboard, terminal, err := pty.Open()
	testbed.Must(c.t, err)
	defer terminal.Close()
	c.t.Cleanup(func() { keyboard.Close() })
	screen := c.Stdout
	c.Stdin, c.Stdout, c.Stderr = terminal, terminal, terminal
	c.SysProcAttr.Setctty = true
	c.start()
	go func() { _, _ = io.Copy(screen, keyboard) }()
	return keyboard
}

func TestTheCommandHasTheTerminalAndGetsEachInterruptOnce(t *testing.T) {
	t.Parallel()
	c := prepare(t, newServer(t).API, script(`n=0; trap 'n=$((n+1)); echo "interrupt $n"' INT; trap 'exit $n' USR1
		[ -t 0 ] && [ -t 1 ] && read -r line </dev/tty && echo "read $line"
		while :; do sleep 0.01; done`)...)
	keyboard := c.atTerminal()
	fmt.Fprintln(keyboard, "hello")
	c.prints("read hello").signal(syscall.SIGINT)
	c.prints("interrupt 1")
	fmt.Fprint(keyboard, "\x03")
	// This takes the way that a second copy of the interrupt would, and comes after it.
	c.prints("interrupt 2").signal(syscall.SIGUSR1)
	c.exits(2)
}

func TestASuspendedJobKeepsItsLockAndResumes(t *testing.T) {
	t.Parallel()
	const validFor = 2 * time.Second
	s := newServer(t, "--valid-for", validFor.String())
	c := prepare(t, s.API).through(`exec bash --norc -i`)
	keyboard := c.atTerminal()
	fmt.Fprintln(keyboard, `"$ZKLEASE" run db -- sh -c 'read -r a; echo "got $a"; read -r b; echo "got $b"; exit 5'`)
	awaitQueue(t, s.API, "db", 1, 0)
	fmt.Fprintln(keyboard, "one")
	c.prints("got one")
	fmt.Fprint(keyboard, "\x1a")
	c.prints("Stopped")
	if reply := s.Acquire(t.Context(), "db", "wait="+validFor.String()); reply.Code != "busy" {
		t.Fatalf("got %v while the job was suspended", reply)
	}
	fmt.Fprint(keyboard, "fg; exit\ntwo\n")
	c.exits(5).prints("got two")
}
