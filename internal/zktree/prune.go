package zktree

import (
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/zksession"
)

// Prune deletes a key's nodes unless someone is using them. A newcomer that
// loses the race with it makes them again.
func (s Site) Prune(session *zksession.Session) error {
	var ops []zksession.Op
	for _, dir := range slices.Backward(s.Dirs()) {
		_, stat, err := session.Get(dir)
		if errors.Is(err, zk.ErrNoNode) {
			continue
		}
		if err != nil {
			return err
		}
		expected := 0
		if dir == s.Base {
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
	_, _, err := session.WriteSurely(ops...)
	if errors.Is(err, zk.ErrNotEmpty) || errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	return err
}
