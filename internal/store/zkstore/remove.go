package zkstore

import (
	"errors"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
)

// discard removes a ticket whose fate no one is waiting to hear.
func (t *ticket) discard() { _ = t.remove() }

// remove deletes the ticket's nodes. It returns only when they are gone, or the session is.
func (t *ticket) remove() error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.paths) == 0 {
		return nil
	}
	intact, err := t.deleteNodes()
	t.paths = nil
	t.session.Unpin()
	t.uncharge()
	t.lose(nil)
	t.queue.mu.Lock()
	delete(t.queue.tickets, t)
	t.queue.mu.Unlock()
	if err == nil && !intact {
		return errNodeDeleted
	}
	return unavailable(err)
}

// deleteNodes reports whether they were all still there, as far as can be known.
func (t *ticket) deleteNodes() (intact bool, err error) {
	// Even with the longest paths, this many fit in a write.
	const perWrite = 64
	// Once a reply has been lost, a missing node may be our own doing.
	missing, replyLost := false, false

	if t.keyed && t.alone && len(t.paths) <= perWrite {
		dirs := t.site.Dirs()
		slices.Reverse(dirs)
		// This fails whole if someone has queued since.
		if _, replyLost, err = t.session.WriteSurely(deletions(slices.Concat(t.paths, dirs))...); err == nil {
			return true, nil
		}
	}
	for left := slices.Clone(t.paths); len(left) > 0; {
		some := min(len(left), perWrite)
		_, repeated, err := t.session.WriteSurely(deletions(left[:some])...)
		replyLost = replyLost || repeated
		refusal, refused := errors.AsType[*zksession.OpError](err)
		switch {
		case err == nil:
			left = left[some:]
		case !refused:
			return false, err
		case errors.Is(err, zk.ErrNoNode):
			missing, left = true, slices.Delete(left, refusal.Index, refusal.Index+1)
		default:
			t.queue.log.Error("ZooKeeper refuses to delete a lock node; trying again", "error", err)
			timing.Pause(t.session.Context(), 5*time.Second)
		}
	}
	if t.keyed {
		go t.pruneKey()
	}
	return replyLost || !missing, nil
}

func deletions(paths []string) []zksession.Op {
	ops := make([]zksession.Op, len(paths))
	for i, path := range paths {
		ops[i] = zksession.Delete(path, zksession.AnyVersion)
	}
	return ops
}

// pruneKey may fail, since the operator sweeps up the keys that are left.
func (t *ticket) pruneKey() {
	_ = zktree.Prune(t.session, t.site)
}
