package zktree

import (
	"errors"
	"slices"
	"strings"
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

const parallelReads = 16

// Survey reads a lock's queue, in order, or those of all its keys if it is keyed
// and key is empty. It is a sample: nodes come and go while it reads.
func Survey(reader Reader, published *Published, key string) ([]Entry, error) {
	keys := []string{key}
	if published.Keyed && key == "" {
		names, err := list(reader, published.Path)
		if err != nil {
			return nil, err
		}
		slices.Sort(names)
		keys = nil
		for _, name := range names {
			if key, ok := UnescapeKey(name); ok {
				keys = append(keys, key)
			}
		}
	}
	queues := make([][]Entry, len(keys))
	err := inParallel(len(keys), func(i int) (err error) {
		queues[i], err = listSite(reader, published, keys[i])
		return err
	})
	if err != nil {
		return nil, err
	}
	entries := slices.Concat(queues...)
	err = inParallel(len(entries), func(i int) error { return entries[i].read(reader) })
	entries = slices.DeleteFunc(entries, func(entry Entry) bool { return entry.Created.IsZero() })
	return withoutEarlyPermits(entries, published.Permits), err
}

// OldestHolder is a survey that reads one node's data, however long the queue is.
func OldestHolder(reader Reader, published *Published, key string) (holder lock.Occupant, found bool) {
	entries, err := listSite(reader, published, key)
	if err != nil || len(entries) == 0 || entries[0].read(reader) != nil || entries[0].Created.IsZero() {
		return holder, false
	}
	holders := Occupancy(entries[:1]).Holders
	if len(holders) == 0 {
		return holder, false
	}
	return holders[0], true
}

func inParallel(count int, read func(i int) error) error {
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

// Occupancy lists the callers behind a survey's entries.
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
