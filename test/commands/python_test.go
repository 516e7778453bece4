package commands

import (
	"fmt"
	"testing"
)

// The example's client, in the cases that its end-to-end test does not meet.
func TestThePythonExample(t *testing.T) {
	t.Parallel()
	s := newServer(t, "--valid-for", "5s")
	c := prepare(t, s.API).through(`exec python3 -B testdata/python_client.py`)
	c.Env = append(c.Env, "PYTHONPATH=../../examples/python-orders", fmt.Sprint("SIDECAR_PID=", s.Pid()))
	c.start().exits(0)
}
