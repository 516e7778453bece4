package zkformat

import (
	"cmp"
	"container/heap"
	"slices"
)

// Listing is a queue as it once was, less the nodes that have since been seen to go.
//
// It stays true enough to grant on. Suffixes only rise, so a node that was made after
// the listing is behind all that are in it, and those ahead of ours can only get fewer.
// The one exception is a downgrade, which Gone allows for.
type Listing struct {
	// reached are the nodes up to the last one asked about, in order. To sort the rest too would be much of a hand-over's time.
	reached []Node
	rest    nodeHeap
}

// NewListing takes a queue's children.
func NewListing(children []string) *Listing {
	l := &Listing{rest: parseAll(children)}
	heap.Init(&l.rest)
	return l
}

// Len is the number of nodes.
func (l *Listing) Len() int { return len(l.reached) + len(l.rest) }

// Blocker is the grant rule. It returns the nearest node that keeps ours waiting, or the zero Node
// if ours holds the lock. If ours is not listed it has no place here, and the blocker means nothing.
func (l *Listing) Blocker(ours Node) (blocker Node, listed bool) {
	for len(l.rest) > 0 && l.rest[0].Suffix <= ours.Suffix {
		l.reached = append(l.reached, heap.Pop(&l.rest).(Node))
	}
	at, listed := slices.BinarySearchFunc(l.reached, ours, inQueueOrder)
	for _, node := range slices.Backward(l.reached[:at]) {
		if node.Blocks(ours) {
			return node, listed
		}
	}
	return Node{}, listed
}

// Ahead returns the nodes before ours, which Blocker has found listed. They are valid until the listing changes.
func (l *Listing) Ahead(ours Node) []Node {
	at, _ := slices.BinarySearchFunc(l.reached, ours, inQueueOrder)
	return l.reached[:at]
}

// Gone records that a blocker no longer exists. A sidecar's writer may have become a reader, which
// is listed in its place until it too is seen not to exist. A foreign writer's reader has a name
// that cannot be foreseen, so where there may be one, list the queue again instead.
func (l *Listing) Gone(blocker Node) {
	at, _ := slices.BinarySearchFunc(l.reached, blocker, inQueueOrder)
	if blocker.Kind == KindWrite {
		l.reached[at] = blocker.Downgraded()
	} else {
		l.reached = slices.Delete(l.reached, at, at+1)
	}
}

// inQueueOrder puts the writer first, of a downgrading client's two nodes with one suffix.
func inQueueOrder(a, b Node) int {
	if a.Suffix != b.Suffix {
		return cmp.Compare(a.Suffix, b.Suffix)
	}
	return cmp.Or(cmp.Compare(b.Kind, a.Kind), cmp.Compare(a.Stem, b.Stem))
}

type nodeHeap []Node

func (h nodeHeap) Len() int           { return len(h) }
func (h nodeHeap) Less(i, j int) bool { return inQueueOrder(h[i], h[j]) < 0 }
func (h nodeHeap) Swap(i, j int)      { h[i], h[j] = h[j], h[i] }
func (h *nodeHeap) Push(node any)     { *h = append(*h, node.(Node)) }

func (h *nodeHeap) Pop() (last any) {
	*h, last = (*h)[:len(*h)-1], (*h)[len(*h)-1]
	return last
}
