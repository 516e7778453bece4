package commands

import (
	"os"
	"strings"
	"syscall"
	"testing"
)

// asInit makes the call pid 1 of a new namespace.
func (c *call) asInit() *call {
	c.SysProcAttr.Cloneflags = syscall.CLONE_NEWUSER | syscall.CLONE_NEWPID | syscall.CLONE_NEWNS
	c.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Getuid(), Size: 1}}
	c.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getgid(), Size: 1}}
	return c
}

func TestAsPid1TheWrapperPassesSignalsOnAndEndsTheTree(t *testing.T) {
	t.Parallel()
	for name, prelude := range map[string]string{"own proc": "mount -t proc proc /proc &&", "outer proc": ""} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newServer(t)
			c := prepare(t, s.API).through(prelude + ` [ $$ = 1 ] && exec "$ZKLEASE" run db --kill-after 100ms -- sh -c "$SCRIPT"`)
			c.Env = append(c.Env, "SCRIPT="+strings.Replace(stubborn, "echo terminated", "exit 9", 1))
			granted := c.asInit().start().prints("ready").successor(s.API)
			c.signal(syscall.SIGTERM)
			granted()
			c.exits(9)
		})
	}
}

func TestAsPid1TheWrapperReapsOrphans(t *testing.T) {
	t.Parallel()
	// A zombie can still be signalled, so each loop ends only when its orphan has been reaped.
	c := prepare(t, newServer(t).API).through(`sleep 0.1 & exec "$ZKLEASE" run db -- sh -c '
		for orphan in "$1" "$(sleep 0.1 >/dev/null & echo $!)"; do
			while kill -0 "$orphan" 2>/dev/null; do sleep 0.01; done
		done' sh $!`)
	c.asInit().start().exits(0)
}
