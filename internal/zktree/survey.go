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
)

// Reader is a session, or something that reads through one and leaves watches. It is called concurrently.
type Reader interface {
	Children(path string) ([]string, *zk.Stat, error)
	Get(path string) ([]byte, *zk.Stat, error)
}

// Entry is one ticket, or the permits of one grant.
type Entry struct {
	// Paths are its nodes.
	Paths   []string
	Key     string
	Mode    lock.Mode
	Permits int
	Granted bool
	Created time.Time
	// Note is nil for a foreign client, whose Owner is then whatever text it left: Curator leaves its address.
	Note  *Note
	Owner string
}

// Sample is as much of a lock as one survey read. Nodes come and go while it reads.
type Sample struct {
	Entries []Entry
	lock.Unlisted
}

const parallelReads = 16

// Keys lists the keys that a keyed lock has nodes for, in order.
func Keys(reader Reader, published *Published) ([]string, error) {
	names, err := list(reader, published.Path)
	keys := make([]string, 0, len(names))
	for _, name := range names {
		if key, ok := UnescapeKey(name); ok {
			keys = append(keys, key)
		}
	}
	slices.Sort(keys)
	return keys, err
}

// Survey reads the queues of the given keys, each in order. A lock without keys has the one key "".
// It reads the front of each queue, and about limit entries in all. The rest it only counts, and so
// it does with whatever it has not read when ctx ends.
func Survey(ctx context.Context, reader Reader, published *Published, keys []string, limit int) (Sample, error) {
	var spare atomic.Int64
	spare.Store(int64(limit - len(keys)))
	each := make([]Sample, len(keys))
	err := inParallel(len(keys), func(i int) error {
		if !inTime(ctx, i) {
			each[i].Add(1, 0)
			return nil
		}
		entries, err := listSite(reader, published, keys[i])
		if err != nil || len(entries) == 0 {
			return err
		}
		each[i], err = readEntries(ctx, reader, entries, 1+takeUpTo(&spare, len(entries)-1))
		return err
	})
	var all Sample
	for _, sample := range each {
		all.Entries = append(all.Entries, sample.Entries...)
		all.Add(sample.MoreHeld, sample.MoreWaiting)
	}
	all.Entries = withoutEarlyPermits(all.Entries, published.Permits)
	return all, err
}

// takeUpTo takes as much of what is wanted as is left.
func takeUpTo(left *atomic.Int64, wanted int) int {
	return min(max(int(left.Add(int64(-wanted)))+wanted, 0), wanted)
}

// readEntries reads the first of a queue's entries, and counts the others.
func readEntries(ctx context.Context, reader Reader, entries []Entry, first int) (sample Sample, err error) {
	wasRead := make([]bool, len(entries))
	err = inParallel(first, func(i int) error {
		if wasRead[i] = inTime(ctx, i); wasRead[i] {
			return entries[i].read(reader)
		}
		return nil
	})
	for i, entry := range entries {
		switch {
		case !wasRead[i] && entry.Granted:
			sample.Add(max(entry.Permits, 1), 0)
		case !wasRead[i]:
			sample.Add(0, 1)
		case !entry.Created.IsZero():
			sample.Entries = append(sample.Entries, entry)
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

func listSite(reader Reader, published *Published, key string) ([]Entry, error) {
	site := published.Site(key)
	var entries []Entry
	if site.Leases != "" {
		permits, err := list(reader, site.Leases)
		if err != nil {
			return nil, err
		}
		for _, grant := range GroupPermits(ParseNodes(permits)) {
			entry := Entry{Key: key, Granted: true, Permits: len(grant)}
			for _, node := range grant {
				entry.Paths = append(entry.Paths, site.Leases+"/"+node.Name)
			}
			entries = append(entries, entry)
		}
	}
	names, err := list(reader, site.Queue)
	tickets := ParseNodes(names)
	blocked := false
	for _, node := range tickets {
		blocked = blocked || tickets[0].Blocks(node)
		entry := Entry{Paths: []string{site.Queue + "/" + node.Name}, Key: key, Granted: !blocked}
		switch {
		case site.Leases != "":
			entry.Granted, entry.Permits = false, 1
		case node.Kind == KindRead:
			entry.Mode = lock.Read
		case node.Kind == KindWrite:
			entry.Mode = lock.Write
		}
		entries = append(entries, entry)
	}
	return entries, err
}

// read fills in what the entry's first node says. Created stays zero if the node has gone.
func (e *Entry) read(reader Reader) error {
	data, stat, err := reader.Get(e.Paths[0])
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	if errors.Is(err, zk.ErrNoAuth) {
		// A foreign client may hide its node, which has a place in the queue all the same.
		e.Created = time.Now()
		return nil
	}
	if err != nil {
		return err
	}
	e.Created = time.UnixMilli(stat.Ctime)
	if note, ok := DecodeNote(data); ok {
		e.Note, e.Permits = &note, max(e.Permits, note.Permits)
		return nil
	}
	const maxOwner = 64
	e.Owner = strings.Map(func(r rune) rune {
		if !unicode.IsPrint(r) {
			return -1
		}
		return r
	}, strings.ToValidUTF8(string(data[:min(len(data), maxOwner)]), ""))
	return nil
}

// withoutEarlyPermits drops the permit node that Curator makes before it waits
// for room. Its ticket at the head of the gate already lists it as a waiter.
func withoutEarlyPermits(entries []Entry, limit int) []Entry {
	var kept []Entry
	held := 0
	for i, entry := range entries {
		if i > 0 && entry.Key != entries[i-1].Key {
			held = 0
		}
		if entry.Granted {
			held += entry.Permits
		}
		beforeForeignGate := i+1 < len(entries) && entries[i+1].Key == entry.Key && !entries[i+1].Granted && entries[i+1].Note == nil
		if early := entry.Granted && entry.Note == nil && held > limit && beforeForeignGate; !early {
			kept = append(kept, entry)
		}
	}
	return kept
}

// Occupancy lists the callers behind the sample.
func (s Sample) Occupancy() lock.Occupancy {
	occupancy := Occupancy(s.Entries)
	occupancy.Unlisted = s.Unlisted
	return occupancy
}

// Occupancy lists the callers behind some entries.
func Occupancy(entries []Entry) lock.Occupancy {
	var occupancy lock.Occupancy
	for _, entry := range entries {
		occupant := lock.Occupant{Key: entry.Key, Mode: entry.Mode, Permits: entry.Permits, Foreign: entry.Note == nil}
		party := lock.Party{Front: []lock.Caller{{Owner: entry.Owner, Since: entry.Created}}}
		if note := entry.Note; note != nil {
			occupant.Namespace, occupant.Pod, occupant.PodUID, party = note.Pod.Namespace, note.Pod.Name, note.Pod.UID, note.Party
		}
		for i, caller := range slices.Concat(party.Front, party.Behind) {
			occupant.Owner, occupant.Container, occupant.Since = caller.Owner, caller.Container, caller.Since
			if entry.Granted && i < len(party.Front) {
				occupancy.Holders = append(occupancy.Holders, occupant)
			} else {
				occupancy.Waiters = append(occupancy.Waiters, occupant)
			}
		}
	}
	oldestFirst := func(a, b lock.Occupant) int { return a.Since.Compare(b.Since) }
	slices.SortStableFunc(occupancy.Holders, oldestFirst)
	slices.SortStableFunc(occupancy.Waiters, oldestFirst)
	return occupancy
}
