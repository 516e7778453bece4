package testbed

import (
	"fmt"
	"testing"
	"time"
)

// Patience is how long a wait lasts before it fails. It is long because the machine may be busy.
const Patience = 60 * time.Second

// Eventually polls until check returns nil, and fails the test with its last error after Patience.
func Eventually(t testing.TB, check func() error) {
	t.Helper()
	if err := Poll(check); err != nil {
		t.Fatal(err)
	}
}

// Poll is Eventually outside a test.
func Poll(check func() error) error {
	deadline := time.Now().Add(Patience)
	for pause := time.Millisecond; ; pause = min(2*pause, 50*time.Millisecond) {
		err := check()
		if err == nil {
			return nil
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("still after %s: %w", Patience, err)
		}
		time.Sleep(pause)
	}
}

// Must fails the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
