package zkstore

import (
	"context"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// room is what a semaphore has to give.
type room struct {
	free int
	// lingering means that a permit may be about to come back. It is looked for only on behalf of a try.
	lingering bool
	changed   <-chan struct{}
}

// room leaves a watch unless there is as much as is needed.
func (r *request) room(ctx context.Context, t *ticket, needed int, forTry bool) (room, error) {
	if err := context.Cause(t.ctx); err != nil {
		return room{}, err
	}
	if err := r.refresh(ctx); err != nil {
		return room{}, err
	}
	if r.def.Permits > namesPerRead {
		// A watch comes only with a listing, and one for each grant would make filling a large semaphore quadratic.
		if _, stat, err := t.session.Get(t.site.Leases); err == nil && r.def.Permits-int(stat.NumChildren) >= needed {
			return room{free: r.def.Permits - int(stat.NumChildren)}, nil
		}
	}
	names, _, changed, err := t.session.WatchChildren(t.site.Leases)
	for errors.Is(err, zk.ErrNoNode) {
		if err := r.makeDirs(t.site); err != nil {
			return room{}, err
		}
		names, _, changed, err = t.session.WatchChildren(t.site.Leases)
	}
	found := room{free: r.def.Permits - len(names), changed: changed}
	if found.free < needed && forTry {
		found.lingering = t.anyLingers(names)
	}
	return found, err
}

// anyLingers reads the newest grants' notes, as only a young node lingers.
func (t *ticket) anyLingers(permits []string) bool {
	const newest = 16
	grants := zkformat.GroupPermits(zkformat.ParseNodes(permits))
	return slices.ContainsFunc(grants[max(len(grants)-newest, 0):], func(grant []zkformat.Node) bool {
		data, _, err := t.session.Get(t.site.Leases + "/" + grant[0].Name)
		note, _ := lock.DecodeNote(data)
		return note.MayLinger || errors.Is(err, zk.ErrNoNode)
	})
}

// takePermits waits at the head of the gate for room, and trades the ticket for its permits.
func (r *request) takePermits(ctx context.Context, t *ticket) error {
	for taken := 0; taken < r.claim.Permits; {
		room, err := r.room(ctx, t, r.claim.Permits-taken, r.isTry())
		if err != nil {
			return err
		}
		if room.free < r.claim.Permits-taken {
			if err := r.await(ctx, room.lingering, room.changed, r.def.Valid.Done()); err != nil {
				return err
			}
			continue
		}

		var inUse int
		taken, inUse, err = r.createPermits(t, taken)
		switch {
		case isStale(err) && r.def.IsOutdated():
			err = nil
		case isStale(err):
			err = r.stale()
		case errors.Is(err, zk.ErrNoNode):
			// If it was the permits' parent that vanished, the ticket keeps its place.
			err = t.checkNode()
		case err == nil && inUse > r.def.Permits:
			// Curator does not check that it still has the gate, so it can slip a permit in.
			err = placeLost("another client took permits of lock %s out of turn", r.def.Ref)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// createPermits makes as many of the missing permits as fit in a write. The write
// that makes the last also leaves the gate, and counts the permits in use.
func (r *request) createPermits(t *ticket, had int) (have, inUse int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	gate := t.site.Queue + "/" + t.node.Name
	t.mayLinger = r.claim.MayLinger()

	ops, size := []zksession.Op{r.def.stillCurrent()}, 0
	for have = had; have < r.claim.Permits && size < zksession.MaxWriteBytes/2; have++ {
		var data []byte
		if have == 0 {
			data = t.note()
		}
		op := zksession.Create(t.site.Leases+"/"+zkformat.PermitName(t.node.Stem, have), data, r.def.ACL, ephemeralSequential)
		ops, size = append(ops, op), size+op.Size()
	}
	if have == r.claim.Permits {
		ops = append(ops, zksession.Delete(gate, zksession.AnyVersion))
	}
	results, err := t.session.Write(append(ops, zksession.Set(t.site.Leases, nil, zksession.AnyVersion))...)

	permits := slices.Clone(t.paths[1:])
	switch {
	case err == nil:
		for _, result := range results[1 : 1+have-had] {
			permits = append(permits, result.Path)
		}
		inUse = int(results[len(results)-1].Stat.NumChildren)
	case errors.Is(err, zksession.ErrUnknownOutcome):
		if permits, inUse, err = t.findAfterLostReply(t.site.Leases, t.node.Stem); err != nil {
			return had, 0, err
		}
	default:
		return had, 0, err
	}
	if len(permits) == r.claim.Permits {
		t.paths = permits
	} else {
		t.paths = append([]string{gate}, permits...)
	}
	return len(permits), inUse, nil
}
