package zkformat

import "fmt"

// Epochs is how many leader elections fencing tokens have room for below 2^53,
// the largest integer that every JSON parser keeps exact.
const Epochs = 1 << 13

// Epoch is the number of the leader that made a write.
func Epoch(zxid int64) int64 { return zxid >> 32 }

// Token is the first fencing token of the ticket that the write zxid made. Its
// low 8 bits are zero, for the callers that take turns on the ticket. A node's
// suffix would not do, because it starts again when its parent is made anew.
func Token(zxid, offset int64) (int64, error) {
	if epoch := Epoch(zxid) + offset; epoch >= Epochs {
		return 0, fmt.Errorf("fencing tokens are used up: ZooKeeper's epoch and the token offset add up to %d, and the limit is %d", epoch, Epochs-1)
	}
	return (zxid + offset<<32) << 8, nil
}
