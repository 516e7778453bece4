package zktree

import (
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// Prune deletes a key's nodes unless someone is using them. A newcomer that
// loses the race with it makes them again.
func Prune(session *zksession.Session, site zkformat.Site, guards ...zksession.Op) error {
	var ops []zksession.Op
	for _, dir := range slices.Backward(site.Dirs()) {
		_, stat, err := session.Get(dir)
		if errors.Is(err, zk.ErrNoNode) {
			continue
		}
		if err != nil {
			return err
		}
		expected := 0
		if dir == site.Base {
			expected = len(ops)
		}
		if int(stat.NumChildren) > expected {
			return nil
		}
		ops = append(ops, zksession.Delete(dir, zksession.AnyVersion))
	}
	if len(ops) == 0 {
		return nil
	}
	_, _, err := session.WriteSurely(slices.Concat(guards, ops)...)
	if errors.Is(err, zk.ErrNotEmpty) || errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}
