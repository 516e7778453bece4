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
	// Session is the ZooKeeper session that the place ends with, if any.
	Session int64
	// Note is nil for a foreign client, whose Owner is then whatever text it left: Curator leaves its address.
	Note  *Note
	Owner string
}

// MayBeIdle reports whether the callers that the place's note names may all have released.
func (p Place) MayBeIdle() bool { return p.Granted && p.Note != nil && p.Note.MayIdle }

// Sample is as much of a lock as one survey read. Places come and go while it reads.
type Sample struct {
	Places []Place
	Unlisted
}

// WithoutIdle leaves out the places that may be idle, unless someone waits for them: an idle one would then have gone.
func (s Sample) WithoutIdle() Sample {
	waitedFor := map[string]bool{}
	for _, place := range s.Places {
		waitedFor[place.Key] = waitedFor[place.Key] || !place.Granted
	}
	s.Places = slices.DeleteFunc(slices.Clone(s.Places), func(place Place) bool { return place.MayBeIdle() && !waitedFor[place.Key] })
	return s
}

// Occupancy lists the callers behind the sample.
func (s Sample) Occupancy() Occupancy {
	occupancy := Occupancy{Unlisted: s.Unlisted}
	for _, place := range s.Places {
		occupant := Occupant{Key: place.Key, Mode: place.Mode, Permits: place.Permits, Foreign: place.Note == nil}
		callers := Callers{Front: []Caller{{Owner: place.Owner, Since: place.Created}}}
		if note := place.Note; note != nil {
			occupant.Namespace, occupant.Pod, occupant.PodUID, callers = note.Pod.Namespace, note.Pod.Name, note.Pod.UID, note.Callers
		}
		for i, caller := range slices.Concat(callers.Front, callers.Behind) {
			occupant.Caller = caller
			if place.Granted && i < len(callers.Front) {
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

// Busy is the error for a caller that the sample's holders kept waiting.
func (s Sample) Busy() error {
	if holders := s.Occupancy().Holders; len(holders) > 0 {
		return &BusyError{Holder: holders[0]}
	}
	return ErrBusy
}
