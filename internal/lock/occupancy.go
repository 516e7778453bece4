package lock

import "fmt"

// Occupancy lists a lock's holders and waiters, each oldest first.
type Occupancy struct {
	Holders []Occupant
	Waiters []Occupant
	Unlisted
}

// Unlisted is the part of a lock that was too large to read.
type Unlisted struct {
	MoreHeld, MoreWaiting int
	// Approximate is set if there is such a part. Its counts take each place in a queue for one caller, and each key for one holder.
	Approximate bool
}

// Add counts more of it.
func (u *Unlisted) Add(held, waiting int) {
	u.MoreHeld, u.MoreWaiting, u.Approximate = u.MoreHeld+held, u.MoreWaiting+waiting, u.Approximate || held+waiting > 0
}

// Occupant is one holder or waiter.
type Occupant struct {
	// Namespace and Pod are empty for a foreign client, such as Curator.
	Namespace string `json:"namespace,omitempty"`
	Pod       string `json:"pod,omitempty"`
	PodUID    string `json:"-"`
	Foreign   bool   `json:"foreign,omitempty"`
	Key       string `json:"key,omitempty"`
	Mode      Mode   `json:"mode,omitempty"`
	Permits   int    `json:"permits,omitempty"`
	Caller
}

// String names the occupant in a sentence.
func (o Occupant) String() string {
	who := "pod " + o.Pod
	if o.Foreign {
		who = "a foreign client"
	} else if o.Pod == "" {
		who = "this pod"
	}
	if o.Owner != "" {
		who += fmt.Sprintf(" (%q)", o.Owner)
	}
	return who
}

// Held counts the permits in use on a semaphore, and the holders of any other lock.
func (o Occupancy) Held() int {
	held := o.MoreHeld
	for _, holder := range o.Holders {
		held += max(holder.Permits, 1)
	}
	return held
}

// Waiting counts the waiters.
func (o Occupancy) Waiting() int { return len(o.Waiters) + o.MoreWaiting }
