package zkstore

import (
	"context"
	"errors"
	"slices"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// A ticket leaves a semaphore's gate when the permits in use, those that are wanted ahead of it and its own all fit.
// So tickets leave side by side, and none takes what an earlier one needs. The gate must be listed before the permits are
// counted: a ticket that leaves in between is then counted twice, and not missed.
//
// A ticket whose name does not say what it wants, such as Curator's, has the gate to itself. No one passes it, and it passes no one.

// frontRow is how many tickets watch the permits. Each of the others watches the ticket that is so far ahead of it.
// It takes in all that could fit at once, unless they would together read too many names at each change.
func frontRow(limit, waiting int) int {
	return max(min(limit, 32*namesPerRead/(limit+waiting)), 1)
}

// demand sums up what tickets want. The barrier is the last of them that does not say, if any.
func demand(tickets []zkformat.Node) (permits int, barrier zkformat.Node) {
	for _, ticket := range tickets {
		wants := ticket.Wants()
		if permits += max(wants, 1); wants == 0 {
			barrier = ticket
		}
	}
	return permits, barrier
}

// spare is how many permits can be in use while the ticket leaves the gate, once the barrier, if any, has gone.
func (r *request) spare(t *ticket, ahead []zkformat.Node) (permits int, barrier zkformat.Node) {
	wanted, barrier := demand(ahead)
	if t.node.Wants() == 0 && len(ahead) > 0 {
		barrier = ahead[len(ahead)-1]
	}
	return r.def.Permits - wanted - t.missingPermits(), barrier
}

// fitsLastCount lets a pod's tickets leave together, on what the first of them saw.
func (r *request) fitsLastCount(t *ticket, l *line) bool {
	spare, barrier := r.spare(t, l.listing.Ahead(t.node))
	return barrier.Name == "" && l.countedUnder == r.def && l.permitsInUse <= spare
}

// findShortage returns nil if the ticket, which is in the line's listing, can leave the gate.
func (r *request) findShortage(ctx context.Context, t *ticket, l *line) (*obstacle, error) {
	if err := context.Cause(t.ctx); err != nil {
		return nil, err
	}
	if err := r.refresh(ctx); err != nil {
		return nil, err
	}
	ahead := l.listing.Ahead(t.node)
	spare, barrier := r.spare(t, ahead)
	if barrier.Name != "" {
		return &obstacle{blocker: barrier}, nil
	}
	row := frontRow(r.def.Permits, l.listing.Len())
	// A watch comes only with a listing, and one for each grant would make filling a large semaphore quadratic.
	if spare >= 0 && (len(ahead) >= row || r.def.Permits > namesPerRead) {
		if _, stat, err := t.session.Get(t.site.Leases); err == nil && int(stat.NumChildren) <= spare {
			l.permitsInUse, l.countedUnder = int(stat.NumChildren), r.def
			return nil, nil
		}
	}
	if len(ahead) >= row {
		return &obstacle{blocker: ahead[len(ahead)-row]}, nil
	}
	permits, changed, err := r.watchPermits(t)
	if err != nil {
		return nil, err
	}
	if l.permitsInUse, l.countedUnder = len(permits), r.def; l.permitsInUse <= spare {
		return nil, nil
	}
	found := &obstacle{permitsChanged: changed, resized: r.def.Valid.Done()}
	if len(ahead) > 0 {
		// There may be room once it has given up.
		found.blocker = ahead[0]
	}
	return found, nil
}

func (r *request) watchPermits(t *ticket) (names []string, changed <-chan struct{}, err error) {
	names, _, changed, err = t.session.WatchChildren(t.site.Leases)
	for errors.Is(err, zk.ErrNoNode) {
		if err := r.makeDirs(t.site); err != nil {
			return nil, nil, err
		}
		names, _, changed, err = t.session.WatchChildren(t.site.Leases)
	}
	return names, changed, err
}

// judgeShortage finds a shortage transient if the ticket would fit without the permits that may be idle.
func (r *request) judgeShortage(t *ticket, ahead []zkformat.Node, o *obstacle) error {
	names, changed, err := r.watchPermits(t)
	if err != nil {
		return err
	}
	permits := zkformat.ParseNodes(names)
	grants, granted := zkformat.GroupPermits(permits), map[string]bool{}
	for _, grant := range grants {
		granted[grant[0].Unique()] = true
	}
	wanted, _ := demand(slices.DeleteFunc(slices.Clone(ahead), func(ticket zkformat.Node) bool { return granted[ticket.Unique()] }))
	if o.blocker.Wants() == 0 {
		wanted += max(o.note.Permits-1, 0)
	}
	short := len(permits) + wanted + t.missingPermits() - r.def.Permits
	if o.permitsChanged == nil {
		o.permitsChanged = changed
	}
	if r.newestPermit == nil && len(permits) > 0 && r.isTry {
		r.newestPermit = &permits[len(permits)-1]
	}

	// Sidecars of the first release mark no names, and only their young permits can be idle.
	const young = 16
	for i := len(grants) - 1; i >= 0 && short > 0; i-- {
		first := grants[i][0]
		if !first.MarkedBrief() && i < len(grants)-young || r.newestPermit != nil && first.Suffix > r.newestPermit.Suffix {
			continue
		}
		data, _, changed, err := t.session.WatchData(t.site.Leases + "/" + first.Name)
		if note, _ := lock.DecodeNote(data); note.MayIdle || errors.Is(err, zk.ErrNoNode) {
			short, o.idleChanged = short-len(grants[i]), changed
		}
	}
	o.transient = short <= 0
	return nil
}
