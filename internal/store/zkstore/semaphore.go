package zkstore

import (
	"context"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// takePermits trades a ticket that has found room for its permits.
func (r *request) takePermits(ctx context.Context, t *ticket) error {
	for t.missingPermits() > 0 {
		inUse, err := r.createPermits(t)
		switch {
		case isStale(err) && r.def.IsOutdated():
			// The semaphore may have shrunk.
			err = r.awaitFront(ctx, t, r.joinLine(lineID{only: t}))
		case isStale(err):
			err = r.stale()
		case errors.Is(err, zk.ErrNoNode):
			// If it was the permits' parent that vanished, the ticket keeps its place.
			if err = t.checkNode(); err == nil {
				err = r.makeDirs(t.site)
			}
		case err == nil && inUse > r.def.Permits:
			// Exclusion rests on this count alone. Curator does not check that it still has the gate, so it can slip a permit in.
			err = placeLost("another client took permits of lock %s out of turn", r.def.Ref)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// missingPermits is for the goroutine that takes them.
func (t *ticket) missingPermits() int { return t.permits - t.taken }

// permitsPerWrite leaves room for a note.
func (t *ticket) permitsPerWrite() int {
	longest := t.site.Leases + "/" + zkformat.PermitName(t.stem, true, t.permits)
	return max(zksession.MaxWriteBytes/2/zksession.Create(longest, nil, t.acl, 0).Size(), 1)
}

// createPermits makes as many of the missing permits as fit in a write. The write
// that makes the last also leaves the gate, and counts the permits in use.
func (r *request) createPermits(t *ticket) (inUse int, err error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	gate, permits := t.paths[0], slices.Clone(t.paths[1:])
	ops, data := []zksession.Op{r.def.stillCurrent()}, []byte(nil)
	if t.taken == 0 {
		data = t.note()
		t.markedBrief = t.noted.MayIdle
	}
	until := min(t.taken+t.permitsPerWrite(), t.permits)
	for i := t.taken; i < until; i, data = i+1, nil {
		name := zkformat.PermitName(t.stem, t.markedBrief, i)
		ops = append(ops, zksession.Create(t.site.Leases+"/"+name, data, r.def.ACL, zk.FlagEphemeral|zk.FlagSequence))
	}
	if until == t.permits {
		ops = append(ops, zksession.Delete(gate, zksession.AnyVersion))
	}
	results, err := t.session.Write(append(ops, count(t.site.Leases))...)
	switch {
	case err == nil:
		for _, result := range results[1 : 1+until-t.taken] {
			permits = append(permits, result.Path)
		}
		inUse = int(results[len(results)-1].Stat.NumChildren)
	case errors.Is(err, zksession.ErrUnknownOutcome):
		if permits, inUse, err = t.findAfterLostReply(t.site.Leases); err != nil {
			return 0, err
		}
	default:
		return 0, err
	}
	if t.taken = len(permits); t.taken == t.permits {
		t.paths = permits
	} else {
		t.paths = append([]string{gate}, permits...)
	}
	return inUse, nil
}
