package zkstore

import (
	"slices"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// AwaitContention implements lock.Queue. A watch tells it of waiters, and a sync shows that no such notice is still on its way.
func (*Queue) AwaitContention(def *lock.Definition, key string, interval time.Duration, calm func(lock.Calm) bool) {
	source := sourceOf(def)
	site, tick := source.Site(key), time.NewTicker(interval)
	defer tick.Stop()
	for seen, quiet := source.lookForWaiters(site), true; seen != nil; {
		// A queue that keeps changing is looked at only once an interval, since each of a crowd of readers hears of all the others.
		changed := seen.changed
		if !quiet {
			changed = nil
		}
		select {
		case <-changed:
			seen, quiet = source.lookForWaiters(site), false
			continue
		case <-tick.C:
		}
		asOf, err := source.session.CatchUp()
		if quiet = !timing.Fired(seen.changed); err == nil && !quiet {
			seen = source.lookForWaiters(site)
		}
		if err != nil || seen == nil || def.IsOutdated() || !calm(lock.Calm{AsOf: asOf, PermitsInUse: seen.permitsInUse}) {
			return
		}
	}
}

// calmQueue is one in which no one waits, until changed closes.
type calmQueue struct {
	changed      <-chan struct{}
	permitsInUse int
}

// lookForWaiters returns nil if there are any. So it does if it cannot tell, or the queue is too long to list again and again.
func (d *definition) lookForWaiters(site zkformat.Site) *calmQueue {
	names, _, changed, err := d.session.WatchChildren(site.Queue)
	if err != nil || len(names) > namesPerRead {
		return nil
	}
	tickets := zkformat.ParseNodes(names)
	if site.Leases == "" {
		if len(tickets) > 0 && slices.ContainsFunc(tickets, tickets[0].Blocks) {
			return nil
		}
		return &calmQueue{changed: changed}
	}
	wanted, barrier := demand(tickets)
	_, stat, err := d.session.Get(site.Leases)
	if err != nil || barrier.Name != "" || int(stat.NumChildren)+wanted > d.Permits {
		return nil
	}
	return &calmQueue{changed, int(stat.NumChildren) + wanted}
}
