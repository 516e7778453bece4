package zkformat_test

import (
	"flag"
	"fmt"
	"path"
	"slices"
	"testing"

	"github.com/go-zookeeper/zk"
	"pgregory.net/rapid"

	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
)

// The command line can still choose another seed.
func init() { _ = flag.Set("rapid.seed", "1") }

// contender is a client in the model, which knows only the order of arrival.
type contender struct {
	writes bool
	// nodes has two names while a Curator writer reads too.
	nodes  []string
	suffix int
}

type queueModel struct {
	line []*contender
	// next is the parent's counter, and stems makes names unique.
	next, stems int
	strays      []string
}

// blocker is the nearest of those before the i-th that it cannot share with.
func (m *queueModel) blocker(i int) *contender {
	for _, before := range slices.Backward(m.line[:i]) {
		if before.writes || m.line[i].writes {
			return before
		}
	}
	return nil
}

// name gives stems an order that has nothing to do with arrival.
func (m *queueModel) name(t *rapid.T, kind string, suffix int) string {
	m.stems++
	return fmt.Sprintf("_c_%02x%04x-%s%010d", rapid.Byte().Draw(t, "stem"), m.stems, kind, suffix)
}

func (m *queueModel) Join(t *rapid.T) {
	kind := rapid.SampledFrom([]string{"__READ__", "__WRIT__", "__READ__", "lock-", "__lock__"}).Draw(t, "kind")
	m.next += rapid.IntRange(1, 1000).Draw(t, "gap")
	m.line = append(m.line, &contender{writes: kind != "__READ__", nodes: []string{m.name(t, kind, m.next)}, suffix: m.next})
}

func (m *queueModel) Leave(t *rapid.T) {
	if len(m.line) == 0 {
		return
	}
	i := rapid.IntRange(0, len(m.line)-1).Draw(t, "who")
	left, _ := zkformat.ParseNode(m.line[i].nodes[0])
	m.line = slices.Delete(m.line, i, i+1)
	if _, listed := zkformat.NewListing(m.children()).Blocker(left); listed {
		t.Fatalf("%s has left, and is still listed", left.Name)
	}
}

// Downgrade is one write for zklease. Curator 5.5 first adds its read node, and later deletes the other.
func (m *queueModel) Downgrade(t *rapid.T) {
	if len(m.line) == 0 || !m.line[0].writes {
		return
	}
	switch head := m.line[0]; {
	case len(head.nodes) == 2:
		head.writes, head.nodes = false, head.nodes[1:]
	case rapid.Bool().Draw(t, "as Curator"):
		head.nodes = append(head.nodes, m.name(t, "__READ__", head.suffix))
	default:
		node, _ := zkformat.ParseNode(head.nodes[0])
		head.writes, head.nodes = false, []string{node.Downgraded().Name}
	}
}

func (m *queueModel) AddStray(t *rapid.T) {
	m.strays = append(m.strays, rapid.SampledFrom([]string{"config", "leases", "member-0000000000"}).Draw(t, "stray"))
}

func (m *queueModel) children() []string {
	children := slices.Clone(m.strays)
	for _, c := range m.line {
		children = append(children, c.nodes...)
	}
	return children
}

func (m *queueModel) Check(t *rapid.T) {
	children := listing(rapid.Permutation(m.children()).Draw(t, "listing"))
	sample, err := zktree.Survey(t.Context(), children, &zkformat.Published{Path: "/lock"}, []string{""}, len(children))
	if err != nil {
		t.Fatal(err)
	}
	shownHolding := map[string]bool{}
	for _, entry := range sample.Places {
		shownHolding[path.Base(entry.IDs[0])] = entry.Granted
	}
	for i, c := range m.line {
		want := m.blocker(i)
		for _, name := range c.nodes {
			node, _ := zkformat.ParseNode(name)
			blocker, listed := zkformat.NewListing(children).Blocker(node)
			got := blocker.Name
			if !listed || want == nil && got != "" || want != nil && !slices.Contains(want.nodes, got) {
				t.Fatalf("%s (listed: %v) waits for %q, want %+v", name, listed, got, want)
			}
			if shownHolding[name] != (want == nil) {
				t.Fatalf("%s waits for %+v, and the survey says that it holds: %v", name, want, shownHolding[name])
			}
		}
	}
}

// listing is a zktree.Reader of one queue.
type listing []string

func (l listing) Children(string) ([]string, *zk.Stat, error) { return l, &zk.Stat{}, nil }
func (l listing) Get(string) ([]byte, *zk.Stat, error)        { return nil, &zk.Stat{Ctime: 1}, nil }

func TestTheGrantRuleAndTheSurveyFollowTheOrderOfArrival(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { t.Repeat(rapid.StateMachineActions(&queueModel{})) })
}

// A listing is kept while sidecars' tickets join, leave and downgrade, and is only ever told that a blocker has gone.
func TestAKeptListingGrantsWhenAFreshOneWould(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var queue []string
		var kept *zkformat.Listing
		for suffix := range rapid.IntRange(1, 80).Draw(t, "steps") {
			switch nodes := zkformat.ParseNodes(queue); rapid.IntRange(0, 4).Draw(t, "step") {
			case 0, 1:
				queue = append(queue, fmt.Sprintf("%s%s%010d", zkformat.NewStem(), rapid.SampledFrom([]string{"__READ__", "__WRIT__"}).Draw(t, "kind"), suffix))
			case 2:
				if len(queue) > 0 {
					i := rapid.IntRange(0, len(queue)-1).Draw(t, "who leaves")
					queue = slices.Delete(queue, i, i+1)
				}
			case 3:
				if len(queue) > 0 {
					queue[0] = nodes[0].Downgraded().Name
				}
			case 4:
				kept = zkformat.NewListing(queue)
			}
			if kept == nil || len(queue) == 0 {
				continue
			}
			ours := rapid.SampledFrom(zkformat.ParseNodes(queue)).Draw(t, "who looks")
			blocker, listed := kept.Blocker(ours)
			for ; listed && blocker.Name != "" && !slices.Contains(queue, blocker.Name); blocker, listed = kept.Blocker(ours) {
				kept.Gone(blocker)
			}
			if want, _ := zkformat.NewListing(queue).Blocker(ours); listed && blocker != want {
				t.Fatalf("in %q, %s waits for %q, want %q", queue, ours.Name, blocker.Name, want.Name)
			}
		}
	})
}
