package commands

import "testing"

// The example's client, in the cases that its end-to-end test does not meet.
func TestThePythonExample(t *testing.T) {
	t.Parallel()
	c := prepare(t, newServer(t).API).through(`exec python3 -B testdata/python_client.py`)
	c.Env = append(c.Env, "PYTHONPATH=../../examples/python-orders")
	c.start().exits(0)
}
