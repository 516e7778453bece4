package lock_test

import (
	"slices"
	"testing"

	"github.com/zklease/zklease/internal/lock"
)

func TestAPlaceThatMayBeIdleIsAHolderOnlyIfSomeoneWaitsForIt(t *testing.T) {
	place := func(key string, granted, mayIdle bool) lock.Place {
		return lock.Place{Key: key, Granted: granted, Note: &lock.Note{Callers: lock.Callers{Front: []lock.Caller{{}}, MayIdle: mayIdle}}}
	}
	sample := lock.Sample{Places: []lock.Place{
		place("kept", true, true), place("held", true, false), place("hot", true, true), place("hot", false, true), {Key: "foreign", Granted: true},
	}}
	var held []string
	for _, holder := range sample.WithoutIdle().Occupancy().Holders {
		held = append(held, holder.Key)
	}
	if want := []string{"held", "hot", "foreign"}; !slices.Equal(held, want) {
		t.Errorf("%v are held, want %v", held, want)
	}
}
