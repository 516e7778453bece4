package zkstore

import (
	"context"
	"slices"
	"testing"
	"testing/synctest"
)

func TestAKeyedMutexKeepsTheOrderOfArrivalAndLeavesNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var d keyedMutex[string]
		leaveFirst, _ := d.lock(t.Context(), "a")
		impatient, giveUp := context.WithCancel(t.Context())
		var order []int
		for i, ctx := range []context.Context{t.Context(), impatient, t.Context(), t.Context()} {
			go func() {
				if leave, err := d.lock(ctx, "a"); err == nil {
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
			t.Fatalf("the order was %v, and %d keys are left", order, len(d.inUse))
		}
	})
}
