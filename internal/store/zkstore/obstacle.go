package zkstore

import (
	"context"
	"errors"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// namesPerRead is about how many names in a listing cost as much as reading one node.
const namesPerRead = 128

// obstacle is what keeps a ticket waiting.
type obstacle struct {
	// blocker is a ticket that must go first, if there is one.
	blocker zkformat.Node
	note    lock.Note
	// The ticket looks again when any of these closes. Those that do not apply are nil.
	changed, permitsChanged, idleChanged, resized <-chan struct{}
	// transient means that it is about to go. That is found out only on behalf of a try.
	transient bool
}

// findObstacle returns nil if there is none. It asks after the nodes of the line's
// listing one by one, until so many have gone that a new listing would have cost less.
func (r *request) findObstacle(ctx context.Context, t *ticket, l *line) (*obstacle, error) {
	// queueChanged is set once a node has been found unreadable, which leaves the whole queue to watch.
	var queueChanged <-chan struct{}
	for gone, hidden := 0, false; ; {
		fresh := l.listing == nil
		if fresh {
			var names []string
			var err error
			if hidden {
				names, _, queueChanged, err = t.session.WatchChildren(t.site.Queue)
			} else {
				names, _, err = t.session.Children(t.site.Queue)
			}
			if err != nil && !errors.Is(err, zk.ErrNoNode) {
				return nil, err
			}
			l.listing, l.countedUnder, gone = zkformat.NewListing(names), nil, 0
		}
		blocker, listed := l.listing.Blocker(t.node)
		found := &obstacle{blocker: blocker}
		switch {
		case !listed && fresh:
			return nil, errTicketGone
		case !listed:
			l.listing = nil
			continue
		case t.site.Leases != "" && r.fitsLastCount(t, l):
			return nil, nil
		case t.site.Leases != "" && !fresh && l.listing.Len() < namesPerRead:
			// Tickets that have left since would be counted twice.
			l.listing = nil
			continue
		case t.site.Leases != "":
			var err error
			if found, err = r.findShortage(ctx, t, l); found == nil || found.blocker.Name == "" {
				return found, err
			}
		case blocker.Name == "" && fresh:
			return nil, nil
		case blocker.Name == "":
			return nil, t.checkNode()
		}

		data, _, changed, err := t.session.WatchData(t.site.Queue + "/" + found.blocker.Name)
		switch {
		case errors.Is(err, zk.ErrNoNode):
			l.listing.Gone(found.blocker)
			l.countedUnder = nil
			if gone++; gone*namesPerRead > l.listing.Len() || r.def.Open && found.blocker.Kind == zkformat.KindWrite {
				l.listing = nil
			}
		case errors.Is(err, zk.ErrNoAuth) && !hidden:
			l.listing, hidden = nil, true
		case errors.Is(err, zk.ErrNoAuth):
			found.changed = queueChanged
			return found, nil
		default:
			found.note, _ = lock.DecodeNote(data)
			found.changed = changed
			return found, err
		}
	}
}

// judge finds out whether an obstacle is transient.
func (r *request) judge(t *ticket, listing *zkformat.Listing, o *obstacle) error {
	if t.site.Leases != "" {
		return r.judgeShortage(t, listing.Ahead(t.node), o)
	}
	// A blocker that is itself waiting has a caller.
	next, _ := listing.Blocker(o.blocker)
	o.transient = o.note.MayIdle && next.Name == ""
	return nil
}
