package curator_test

import (
	"errors"
	"testing"
	"time"

	"github.com/zklease/zklease/test/curator"
	"github.com/zklease/zklease/test/testbed"
)

// The fault suite counts a Curator client as a holder on the strength of Confirm.
func TestConfirmFailsOnceTheLockHasPassedOn(t *testing.T) {
	z := testbed.NewZooKeeper(t, testbed.ZooKeeperOptions{})
	link := testbed.NewProxy(t, z.Servers[0].Addr)
	first := curator.New(t, curator.Options{ZooKeeper: link.Addr(), SessionTimeout: 3 * time.Second})
	second := curator.New(t, curator.Options{ZooKeeper: z.ConnectString()})
	lock := curator.Lock{Recipe: curator.Mutex, Path: "/lock"}

	held, err := first.Acquire(t.Context(), lock, curator.Forever)
	testbed.Must(t, err)
	testbed.Must(t, held.Confirm(t.Context()))
	if _, err := second.Acquire(t.Context(), lock, 0); !errors.Is(err, curator.ErrBusy) {
		t.Fatalf("a try on a held lock: %v", err)
	}

	link.Refuse()
	link.Reset()
	_, err = second.Acquire(t.Context(), lock, testbed.Patience)
	testbed.Must(t, err)
	link.Heal()
	if held.Confirm(t.Context()) == nil {
		t.Fatal("a lost lock was confirmed")
	}
}
