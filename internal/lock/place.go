package lock

import (
	"slices"
	"time"
)

// Place is one position in a lock's queue, as a survey of the store found it. Several callers of a pod can share it.
type Place struct {
	// IDs are what the store knows it by: a ticket's id, or the paths of its nodes.
	IDs     []string
	Key     string
	Mode    Mode
	Permits int
	Granted bool
	Created time.Time
	// Note is nil for a foreign client, whose Owner is then whatever text it left: Curator leaves its address.
	Note  *Note
	Owner string
}

// Sample is as much of a lock as one survey read. Places come and go while it reads.
type Sample struct {
	Places []Place
	Unlisted
}

// Occupancy lists the callers behind the sample.
func (s Sample) Occupancy() Occupancy {
	occupancy := Occupancy{Unlisted: s.Unlisted}
	for _, place := range s.Places {
		occupant := Occupant{Key: place.Key, Mode: place.Mode, Permits: place.Permits, Foreign: place.Note == nil}
		party := Party{Front: []Caller{{Owner: place.Owner, Since: place.Created}}}
		if note := place.Note; note != nil {
			occupant.Namespace, occupant.Pod, occupant.PodUID, party = note.Pod.Namespace, note.Pod.Name, note.Pod.UID, note.Party
		}
		for i, caller := range slices.Concat(party.Front, party.Behind) {
			occupant.Owner, occupant.Container, occupant.Since = caller.Owner, caller.Container, caller.Since
			if place.Granted && i < len(party.Front) {
				occupancy.Holders = append(occupancy.Holders, occupant)
			} else {
				occupancy.Waiters = append(occupancy.Waiters, occupant)
			}
		}
	}
	oldestFirst := func(a, b Occupant) int { return a.Since.Compare(b.Since) }
	slices.SortStableFunc(occupancy.Holders, oldestFirst)
	slices.SortStableFunc(occupancy.Waiters, oldestFirst)
	return occupancy
}
