package zksession

import (
	"fmt"
	"time"

	"github.com/zklease/zklease/internal/timing"
)

// clock works out how long a session is certain to live.
//
// The leader expires a session one timeout after it last recorded a touch, and a
// follower passes touches on only in its replies to the leader's pings, twice a
// tick. So an answered request proves nothing about its own touch. Take two
// answered heartbeats with a ping between them: the ping's reply carries the
// first one's touch, and is on its way before the second is answered. A write
// sent after that follows the reply to the leader. If a quorum commits it, the
// leader had the touch and was still the leader, and any later leader starts the
// timer afresh. The session then lives until the first heartbeat plus a timeout.
//
// A handshake is a touch that goes straight to the leader.
type clock struct {
	tick    time.Duration
	timeout time.Duration // the smallest that any server has granted

	beatSent, beatAnswered time.Time
	// touched is a time at or after which the leader will have recorded a touch
	// when it sees any request sent from now on.
	touched    time.Time
	validUntil time.Time
}

// heartbeatGap is long enough for a ping to fall between two heartbeats.
func heartbeatGap(tick time.Duration) time.Duration {
	return tick/2 + max(tick/4, 250*time.Millisecond)
}

// leastValidity is what a healthy session has left just before a heartbeat.
func leastValidity(timeout, tick time.Duration) time.Duration {
	return timeout - 3*heartbeatGap(tick) - timing.Margin(timeout)
}

func checkTimeout(timeout, tick time.Duration) error {
	const roundTrips = 200 * time.Millisecond
	if lacking := roundTrips - leastValidity(timeout, tick); lacking > 0 {
		return fmt.Errorf("a session timeout of %v is too short to keep a lease valid when the ensemble's tick is %v (it takes %v)",
			timeout, tick, (timeout + lacking + 150*time.Millisecond).Truncate(100*time.Millisecond))
	}
	return nil
}

func (c *clock) handshake(dialed time.Time, timeout time.Duration) {
	if timeout < c.timeout {
		c.validUntil = c.validUntil.Add(timeout - c.timeout)
		c.timeout = timeout
	}
	c.touched = dialed
	c.beatSent, c.beatAnswered = dialed, time.Now()
}

func (c *clock) heartbeat(sent, answered time.Time) {
	if sent.Sub(c.beatAnswered) < heartbeatGap(c.tick) {
		return
	}
	c.touched = c.beatSent
	c.beatSent, c.beatAnswered = sent, answered
}

// committed records a quorum write that was sent when c.touched had the given value.
func (c *clock) committed(touched time.Time) {
	if until := touched.Add(c.timeout - timing.Margin(c.timeout)); until.After(c.validUntil) {
		c.validUntil = until
	}
}
