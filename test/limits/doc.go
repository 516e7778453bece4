// Package limits fills real sidecars, and checks what that costs ZooKeeper and the other pods.
// What it costs in memory takes enforced limits, so test/e2e checks that.
package limits
