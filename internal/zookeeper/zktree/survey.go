package zktree

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"time"
	"unicode"

	"github.com/go-zookeeper/zk"
	"golang.org/x/sync/errgroup"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// Reader is a session, or something that reads through one and leaves watches. It is called concurrently.
type Reader interface {
	Children(path string) ([]string, *zk.Stat, error)
	Get(path string) ([]byte, *zk.Stat, error)
}

const parallelReads = 16

// Keys lists the keys that a keyed lock has nodes for, in order.
func Keys(reader Reader, published *zkformat.Published) ([]string, error) {
	names, err := list(reader, published.Path)
	keys := make([]string, 0, len(names))
	for _, name := range names {
		if key, ok := lock.UnescapeKey(name); ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys, err
}

// Survey reads the queues of the given keys, each in order. A lock without keys has the one key "".
// It reads the front of each queue, and about limit places in all. The rest it only counts, and so
// it does with whatever it has not read when ctx ends.
func Survey(ctx context.Context, reader Reader, published *zkformat.Published, keys []string, limit int) (lock.Sample, error) {
	var spare atomic.Int64
	spare.Store(int64(limit - len(keys)))
	each := make([]lock.Sample, len(keys))
	err := inParallel(len(keys), func(i int) error {
		if !inTime(ctx, i) {
			each[i].Add(1, 0)
			return nil
		}
		places, err := listSite(reader, published, keys[i])
		if err != nil || len(places) == 0 {
			return err
		}
		each[i], err = readPlaces(ctx, reader, places, 1+takeUpTo(&spare, len(places)-1))
		return err
	})
	var all lock.Sample
	for _, sample := range each {
		all.Places = append(all.Places, sample.Places...)
		all.Add(sample.MoreHeld, sample.MoreWaiting)
	}
	all.Places = withoutEarlyPermits(all.Places, published.Permits)
	return all, err
}

// takeUpTo takes as much of what is wanted as is left.
func takeUpTo(left *atomic.Int64, wanted int) int {
	return min(max(int(left.Add(int64(-wanted)))+wanted, 0), wanted)
}

// readPlaces reads the first of a queue's places, and counts the others.
func readPlaces(ctx context.Context, reader Reader, places []lock.Place, first int) (sample lock.Sample, err error) {
	wasRead := make([]bool, len(places))
	err = inParallel(first, func(i int) error {
		if wasRead[i] = inTime(ctx, i); wasRead[i] {
			return readNote(reader, &places[i])
		}
		return nil
	})
	for i, place := range places {
		switch {
		case !wasRead[i] && place.Granted:
			sample.Add(max(place.Permits, 1), 0)
		case !wasRead[i]:
			sample.Add(0, 1)
		case !place.Created.IsZero():
			sample.Places = append(sample.Places, place)
		}
	}
	return sample, err
}

// inTime lets the first reads, which go out together, be made however late it is. So a small lock is always read whole.
func inTime(ctx context.Context, read int) bool { return read < parallelReads || ctx.Err() == nil }

func inParallel(count int, read func(i int) error) error {
	if count == 1 {
		return read(0)
	}
	var group errgroup.Group
	group.SetLimit(parallelReads)
	for i := range count {
		group.Go(func() error { return read(i) })
	}
	return group.Wait()
}

func list(reader Reader, parent string) ([]string, error) {
	names, _, err := reader.Children(parent)
	if errors.Is(err, zk.ErrNoNode) {
		return nil, nil
	}
	return names, err
}

func listSite(reader Reader, published *zkformat.Published, key string) ([]lock.Place, error) {
	site := published.Site(key)
	var places []lock.Place
	if site.Leases != "" {
		permits, err := list(reader, site.Leases)
		if err != nil {
			return nil, err
		}
		for _, grant := range zkformat.GroupPermits(zkformat.ParseNodes(permits)) {
			place := lock.Place{Key: key, Granted: true, Permits: len(grant)}
			for _, node := range grant {
				place.IDs = append(place.IDs, site.Leases+"/"+node.Name)
			}
			places = append(places, place)
		}
	}
	names, err := list(reader, site.Queue)
	tickets := zkformat.ParseNodes(names)
	blocked := false
	for _, node := range tickets {
		blocked = blocked || tickets[0].Blocks(node)
		place := lock.Place{IDs: []string{site.Queue + "/" + node.Name}, Key: key, Granted: !blocked}
		switch {
		case site.Leases != "":
			place.Granted, place.Permits = false, 1
		case node.Kind == zkformat.KindRead:
			place.Mode = lock.Read
		case node.Kind == zkformat.KindWrite:
			place.Mode = lock.Write
		}
		places = append(places, place)
	}
	return places, err
}

// readNote fills in what the place's first node says. Created stays zero if the node has gone.
func readNote(reader Reader, place *lock.Place) error {
	data, stat, err := reader.Get(place.IDs[0])
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	if errors.Is(err, zk.ErrNoAuth) {
		// A foreign client may hide its node, which has a place in the queue all the same.
		place.Created = time.Now()
		return nil
	}
	if err != nil {
		return err
	}
	place.Created, place.Session = time.UnixMilli(stat.Ctime), stat.EphemeralOwner
	if note, ok := lock.DecodeNote(data); ok {
		place.Note, place.Permits = &note, max(place.Permits, note.Permits)
		return nil
	}
	const maxOwner = 64
	place.Owner = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return -1
		}
		return r
	}, strings.ToValidUTF8(string(data[:min(len(data), maxOwner)]), ""))
	return nil
}

// withoutEarlyPermits drops the permit node that Curator makes before it waits
// for room. Its ticket at the head of the gate already lists it as a waiter.
func withoutEarlyPermits(places []lock.Place, limit int) []lock.Place {
	var kept []lock.Place
	held := 0
	for i, place := range places {
		if i > 0 && place.Key != places[i-1].Key {
			held = 0
		}
		if place.Granted {
			held += place.Permits
		}
		beforeForeignGate := i+1 < len(places) && places[i+1].Key == place.Key && !places[i+1].Granted && places[i+1].Note == nil
		if early := place.Granted && place.Note == nil && held > limit && beforeForeignGate; !early {
			kept = append(kept, place)
		}
	}
	return kept
}
