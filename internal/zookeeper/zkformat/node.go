package zkformat

import (
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/go-zookeeper/zk"
	"github.com/google/uuid"
)

// Kind is the text between a lock node's unique part and its suffix.
type Kind string

// Curator's kinds of lock node, which zklease makes too.
const (
	KindMutex  Kind = "lock-"
	KindRead   Kind = "__READ__"
	KindWrite  Kind = "__WRIT__"
	KindPermit Kind = "lease-"
)

// kinds adds kazoo's. Its readers count as exclusive, which errs on the safe side.
var kinds = []Kind{KindMutex, KindRead, KindWrite, KindPermit, "__lock__", "__rlock__"}

// A parent's suffixes stick at the top of an int32, and then no longer order its children.
const (
	// RecycleFrom is the suffix from which the operator makes a parent anew when it is empty.
	RecycleFrom = 1 << 30
	// WornOutFrom is the suffix from which newcomers wait outside until it has.
	WornOutFrom = math.MaxInt32 - 1<<24
)

// NextSuffix is the suffix that a parent gives its next sequential child.
func NextSuffix(parent *zk.Stat) int64 {
	// The server reports twice its counter less the children, and lets that overflow.
	return ((int64(parent.Cversion) + int64(parent.NumChildren)) & math.MaxUint32) / 2
}

const stemLength = len("_c_00000000-0000-0000-0000-000000000000-")

// NewStem returns the unique start of a node's name, by which its maker can find it after a lost reply.
func NewStem() string { return "_c_" + uuid.NewString() + "-" }

// Marks follow the unique start of a name. Other clients take no notice of them.
const (
	wantsMark = "wants"
	briefMark = "brief-"
)

// GateTicketName is the name, less the suffix, of a semaphore's ticket that will take so many permits in one write.
func GateTicketName(stem string, permits int) string {
	return stem + wantsMark + strconv.Itoa(permits) + "-" + string(KindMutex)
}

// Wants is how many permits a ticket will take in one write, or zero if its name does not say.
func (n Node) Wants() int {
	count, marked := strings.CutPrefix(n.marks(), wantsMark)
	if permits, err := strconv.ParseUint(strings.TrimSuffix(count, "-"), 10, 16); marked && err == nil {
		return int(permits)
	}
	return 0
}

// PermitName is the name, less the suffix, of one of the permits that a ticket takes. The index keeps them apart
// even after the suffix has stuck at the top. Those that may be idle are marked, so that a try need not read every note.
func PermitName(stem string, mayIdle bool, index int) string {
	if mayIdle {
		stem += briefMark
	}
	if index > 0 {
		stem += strconv.Itoa(index) + "-"
	}
	return stem + string(KindPermit)
}

// MarkedBrief reports whether a permit's first note said that it may be idle.
func (n Node) MarkedBrief() bool { return strings.HasPrefix(n.marks(), briefMark) }

// Unique is the start of the name, which a ticket and its permits share.
func (n Node) Unique() string { return n.Stem[:min(len(n.Stem), stemLength)] }

func (n Node) marks() string { return n.Stem[len(n.Unique()):] }

// Node is a parsed lock node: Name is Stem, Kind and the suffix.
type Node struct {
	Name   string
	Stem   string
	Kind   Kind
	Suffix int64
}

// ParseNode reports false for a name that is not a lock node's.
func ParseNode(name string) (Node, bool) {
	const width = 10
	// An overflowed suffix has a sign, within the width or before it.
	for _, length := range []int{width, width + 1} {
		if len(name) < length {
			break
		}
		head, digits := name[:len(name)-length], name[len(name)-length:]
		for _, kind := range kinds {
			if stem, found := strings.CutSuffix(head, string(kind)); found {
				suffix, err := strconv.ParseInt(digits, 10, 32)
				return Node{Name: name, Stem: stem, Kind: kind, Suffix: suffix}, err == nil
			}
		}
	}
	return Node{}, false
}

// ParseNodes returns the lock nodes among the names, in queue order.
func ParseNodes(names []string) []Node {
	nodes := parseAll(names)
	slices.SortFunc(nodes, inQueueOrder)
	return nodes
}

func parseAll(names []string) []Node {
	nodes := make([]Node, 0, len(names))
	for _, name := range names {
		if node, ok := ParseNode(name); ok {
			nodes = append(nodes, node)
		}
	}
	return nodes
}

// GroupPermits splits permits, in order, into those of each grant. The first of a group has its note.
func GroupPermits(permits []Node) (grants [][]Node) {
	stem := ""
	for _, node := range permits {
		if stem == "" || !strings.HasPrefix(node.Stem, stem) {
			grants, stem = append(grants, nil), node.Stem
		}
		grants[len(grants)-1] = append(grants[len(grants)-1], node)
	}
	return grants
}

// WornOut reports whether the suffix is too near the top, or past it, to order a queue.
func (n Node) WornOut() bool { return n.Suffix < 0 || n.Suffix >= WornOutFrom }

// Downgraded is the read node that takes a write node's place in the queue.
func (n Node) Downgraded() Node {
	digits := n.Name[len(n.Stem)+len(n.Kind):]
	n.Name, n.Kind = n.Stem+string(KindRead)+digits, KindRead
	return n
}

// Blocks reports whether n keeps other waiting. Curator's downgrade leaves two
// nodes with one suffix, and these do not block each other.
func (n Node) Blocks(other Node) bool {
	return n.Suffix < other.Suffix && (n.Kind != KindRead || other.Kind != KindRead)
}
