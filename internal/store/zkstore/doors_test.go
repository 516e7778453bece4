package zkstore

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestDoorsKeepTheOrderOfArrivalAndLeaveNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d doors[string]
		leaveFirst, _ := d.enter(t.Context(), "a")
		impatient, giveUp := context.WithCancel(t.Context())
		var order []int
		for i, ctx := range []context.Context{t.Context(), impatient, t.Context(), t.Context()} {
			go func() {
				if leave, err := d.enter(ctx, "a"); err == nil {
					order = append(order, i)
					leave()
				}
			}()
			synctest.Wait()
		}
		giveUp()
		synctest.Wait()
		leaveFirst()
		synctest.Wait()
		if !slices.Equal(order, []int{0, 2, 3}) || len(d.inUse) != 0 {
			t.Fatalf("the order was %v, and %d doors are left", order, len(d.inUse))
		}
	})
}
