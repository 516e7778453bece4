package lease

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"regexp"
	"strings"
)

// ids makes lease ids that name the sidecar and its run, so that after a
// restart it can tell a lease that it lost from one that it never gave.
type ids struct{ home, run string }

var idShape = regexp.MustCompile(`^[0-9a-f]{8}-[0-9a-f]{8}-[0-9a-f]{16}$`)

func newIDs(sidecar string) ids {
	home := fmt.Sprintf("%08x-", crc32.ChecksumIEEE([]byte(sidecar)))
	return ids{home: home, run: fmt.Sprintf("%s%08x-", home, rand.Uint32())}
}

func (i ids) next() string { return fmt.Sprintf("%s%016x", i.run, rand.Uint64()) }

func (i ids) fromEarlierRun(id string) bool {
	return strings.HasPrefix(id, i.home) && !strings.HasPrefix(id, i.run) && idShape.MatchString(id)
}
