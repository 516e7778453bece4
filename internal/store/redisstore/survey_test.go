package redisstore_test

import (
	"fmt"
	"testing"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/test/testbed"
)

func TestSurveyOfALargeLockIsBounded(t *testing.T) {
	s := newSite(t, testbed.RedisOptions{})
	s.def.Keyed = true
	const keys, waiters = 2500, 2100
	p := s.newPod("a", longTTL)
	for i := range keys {
		go func() { _, _ = p.acquire(testbed.Patience, lock.Claim{Key: fmt.Sprint(i)}) }()
	}
	await := func(key string, want func(lock.Occupancy) bool) {
		t.Helper()
		testbed.Eventually(t, func() error {
			sample, err := s.client.Survey(t.Context(), s.def, key)
			if got := sample.Occupancy(); err != nil || len(sample.Places) > 2050 || !want(got) {
				return fmt.Errorf("key %q: %d places, %d held, %d waiting, %+v (%w)", key, len(sample.Places), got.Held(), got.Waiting(), got.Unlisted, err)
			}
			return nil
		})
	}
	await("", func(o lock.Occupancy) bool { return o.Held() == keys && o.Waiting() == 0 && o.Approximate })
	await("7", func(o lock.Occupancy) bool { return len(o.Holders) == 1 && o.Waiting() == 0 && !o.Approximate })

	for range waiters {
		go func() { _, _ = p.acquire(testbed.Patience, lock.Claim{Key: "7"}) }()
	}
	await("7", func(o lock.Occupancy) bool { return len(o.Holders) == 1 && o.Waiting() == waiters && o.Approximate })
	await("", func(o lock.Occupancy) bool {
		return o.Held()+o.Waiting() == keys+waiters && o.Waiting() > waiters/2 && o.Held() > keys/2
	})
}
