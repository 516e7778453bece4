package zkformat_test

import (
	"math"
	"testing"

	"pgregory.net/rapid"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

func TestEveryRidersTokenIsBelowThatOfALaterTicket(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		const epochs = zkformat.Epochs / 4
		zxid := rapid.Int64Range(0, epochs).Draw(t, "epoch")<<32 | rapid.Int64Range(0, math.MaxUint32).Draw(t, "counter")
		offset := rapid.Int64Range(0, epochs).Draw(t, "offset")
		earlier, err := zkformat.Token(zxid, offset)
		if err != nil {
			t.Fatal(err)
		}
		for event, next := range map[string]struct{ zxid, offset int64 }{
			"the next write": {zxid + 1, offset},
			"an election":    {(zkformat.Epoch(zxid) + 1) << 32, offset},
			"a loss of data": {0, offset + zkformat.Epoch(zxid) + 1},
		} {
			if later, err := zkformat.Token(next.zxid, next.offset); err != nil || later < earlier+lock.TokensPerGrant {
				t.Errorf("after %s, %d follows %d: %v", event, later, earlier, err)
			}
		}
	})
}

func TestTokensStopAtTheLargestExactJSONNumber(t *testing.T) {
	for _, offset := range []int64{0, 1, zkformat.Epochs - 1} {
		first := (zkformat.Epochs - offset) << 32
		if last, err := zkformat.Token(first-1, offset); err != nil || last+lock.TokensPerGrant != 1<<53 {
			t.Errorf("offset %d: the last ticket has %d, %v", offset, last, err)
		}
		if token, err := zkformat.Token(first, offset); err == nil {
			t.Errorf("offset %d: gave %d", offset, token)
		}
	}
}
