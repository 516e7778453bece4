package zkstore

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// enqueue makes the request's ticket, and those of its group. One write checks the definition, makes the nodes, and
// returns its zxid and the length of the queue. It returns nil if a broken connection took that write with it.
func (r *request) enqueue(ctx context.Context) (*ticket, error) {
	if err := r.refresh(ctx); err != nil {
		return nil, err
	}
	if err := r.def.session.AwaitConnection(ctx); err != nil {
		return nil, err
	}
	group, site := r.queue.arrivals.group(r), r.def.Site(r.claim.Key)
	tickets, joins := make([]*ticket, len(group)), make([]zksession.Op, len(group), len(group)+2)
	for i, member := range group {
		t := member.newTicket(site, i, len(group))
		tickets[i], joins[i] = t, zksession.Join(site.Queue+"/"+member.ticketName(t), t.note(), t.acl)
	}
	if joins = append(joins, count(site.Queue)); site.Leases != "" {
		joins = append(joins, count(site.Leases))
	}
	// Most keys are not in use, so their nodes are made in the same write.
	for newKey := r.def.Keyed; ; newKey = false {
		ops := []zksession.Op{r.def.stillCurrent()}
		if newKey {
			for _, dir := range site.Dirs() {
				ops = append(ops, zksession.Create(dir, nil, r.def.ACL, 0))
			}
		}
		results, err := r.def.session.Write(append(ops, joins...)...)
		switch {
		case err == nil:
			made, counts := results[len(ops):], results[len(ops)+len(group):]
			for i, t := range tickets {
				t.enqueued(made[i].Path, counts[0].Stat.Mzxid)
				group[i].made = t
			}
			if r.made.alone = int(counts[0].Stat.NumChildren) == len(group); site.Leases != "" {
				r.made.permitsInUse = int(counts[1].Stat.NumChildren)
			}
			return r.made, nil
		case errors.Is(err, zksession.ErrUnknownOutcome):
			return adoptAll(group, tickets)
		case isStale(err):
			return nil, r.stale()
		case errors.Is(err, zk.ErrNoNode):
			if err := r.makeDirs(site); err != nil {
				return nil, err
			}
		case !newKey || !errors.Is(err, zk.ErrNodeExists):
			return nil, err
		}
	}
}

// count is an operation whose result has the write's zxid, and the number of a node's children.
func count(parent string) zksession.Op { return zksession.Set(parent, nil, zksession.AnyVersion) }

// ticketName lacks the suffix, which ZooKeeper adds.
func (r *request) ticketName(t *ticket) string {
	stem := t.stem
	switch {
	case r.claim.Mode == lock.Read:
		return stem + string(zkformat.KindRead)
	case r.claim.Mode == lock.Write:
		return stem + string(zkformat.KindWrite)
	case t.site.Leases != "" && t.permitsPerWrite() >= t.permits:
		return zkformat.GateTicketName(stem, t.permits)
	}
	return stem + string(zkformat.KindMutex)
}

// adoptAll gives a group the tickets that a write whose reply was lost has made. It returns the first one's.
func adoptAll(group []*request, tickets []*ticket) (_ *ticket, firstErr error) {
	for i, t := range tickets {
		made, err := t.adopt()
		if i == 0 {
			firstErr = err
		} else if made != nil && group[i-1].made == nil {
			// The one before it will queue anew, and must stay ahead.
			made.discard()
			made = nil
		}
		group[i].made = made
	}
	return group[0].made, firstErr
}

// adopt returns the ticket if a create whose reply was lost has made it.
func (t *ticket) adopt() (*ticket, error) {
	ours, _, err := t.findAfterLostReply(t.site.Queue)
	if len(ours) == 0 {
		if err == nil && t.keyed {
			t.pruneKey()
		}
		return nil, err
	}
	_, stat, err := t.session.Get(ours[0])
	if err == nil {
		t.enqueued(ours[0], stat.Czxid)
		return t, nil
	}
	// Without its zxid it has no token, and must not stay in others' way.
	t.enqueued(ours[0], 0)
	t.discard()
	if errors.Is(err, zk.ErrNoNode) {
		return nil, errTicketGone
	}
	return nil, err
}

// findAfterLostReply returns the paths of the children that are the ticket's, and the number of all.
func (t *ticket) findAfterLostReply(parent string) (ours []string, total int, err error) {
	if err := t.session.Barrier(); err != nil {
		return nil, 0, err
	}
	names, _, err := t.session.Children(parent)
	if err != nil && !errors.Is(err, zk.ErrNoNode) {
		return nil, 0, err
	}
	// The node with the note comes first.
	slices.SortFunc(names, func(a, b string) int { return len(a) - len(b) })
	for _, name := range names {
		if strings.HasPrefix(name, t.stem) {
			ours = append(ours, parent+"/"+name)
		}
	}
	return ours, len(names), nil
}

var errTicketGone = placeLost("the request's node was deleted from ZooKeeper")

// checkNode fails with errTicketGone if the ticket is no longer in its queue.
func (t *ticket) checkNode() error {
	_, _, err := t.session.Get(t.site.Queue + "/" + t.node.Name)
	if errors.Is(err, zk.ErrNoNode) {
		return errTicketGone
	}
	return err
}

// isStale reports whether a write failed at definition.stillCurrent.
func isStale(err error) bool {
	refusal, refused := errors.AsType[*zksession.OpError](err)
	return refused && refusal.Index == 0
}

func (r *request) stale() error {
	return placeLost("the definition of lock %s is being changed or repaired: check that the operator is running", r.def.Ref)
}

// makeDirs makes what a site lacks. Curator's parents vanish when they are empty,
// so an open lock's are made from the top. A sealed lock's own node is the operator's to make.
func (r *request) makeDirs(site zkformat.Site) error {
	session, acl := r.def.session, r.def.ACL
	if r.def.Open {
		if err := session.Ensure(r.def.Path, acl, acl); err != nil {
			return err
		}
	} else if _, _, err := session.Get(r.def.Path); errors.Is(err, zk.ErrNoNode) {
		return placeLost("the node %s of lock %s is missing: check that the operator is running", r.def.Path, r.def.Ref)
	}
	for _, dir := range site.Dirs() {
		if dir == r.def.Path {
			continue
		}
		_, _, err := session.WriteSurely(r.def.stillCurrent(), zksession.Create(dir, nil, acl, 0))
		if isStale(err) {
			return r.stale()
		}
		// NoNode is a key that was pruned again meanwhile, which the next try notices.
		if err != nil && !errors.Is(err, zk.ErrNodeExists) && !errors.Is(err, zk.ErrNoNode) {
			return err
		}
	}
	return nil
}

// awaitRecycling waits outside a queue whose suffixes are nearly used up, so that it can drain and be made anew.
func (r *request) awaitRecycling(ctx context.Context, site zkformat.Site) error {
	for {
		_, stat, changed, err := r.def.session.WatchData(site.Queue)
		if errors.Is(err, zk.ErrNoNode) || err == nil && zkformat.NextSuffix(stat) < zkformat.WornOutFrom {
			return placeLost("the queue of lock %s was being made anew", r.def.Ref)
		}
		if err != nil {
			return err
		}
		worn := &obstacle{changed: changed}
		worn.transient = r.hasGrace(worn)
		if err := r.await(ctx, worn, nil); err != nil {
			return err
		}
	}
}
