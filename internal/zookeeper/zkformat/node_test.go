package zkformat_test

import (
	"fmt"
	"math"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

const (
	curatorStem = "_c_7d0c6e1a-52b4-4f0e-9a57-0c1d2e3f4a5b-"
	goStem      = "_c_7d0c6e1a52b44f0e9a570c1d2e3f4a5b-"
	kazooStem   = "7d0c6e1a52b44f0e9a570c1d2e3f4a5b"
)

var nodeNames = []struct {
	stem    string
	kind    zkformat.Kind
	digits  string
	suffix  int64
	wornOut bool
}{
	{curatorStem, zkformat.KindMutex, "0000000007", 7, false},
	{curatorStem, zkformat.KindRead, "0000000010", 10, false},
	{curatorStem, zkformat.KindWrite, "1073741824", zkformat.RecycleFrom, false},
	{curatorStem, zkformat.KindPermit, "0000000000", 0, false},
	{curatorStem + "12-", zkformat.KindPermit, "0000000012", 12, false},
	{goStem, zkformat.KindMutex, "0000000001", 1, false},
	{kazooStem, "__lock__", "0000000002", 2, false},
	{kazooStem, "__rlock__", "0000000003", 3, false},
	{"", zkformat.KindMutex, "0000000004", 4, false},
	{curatorStem, zkformat.KindMutex, "2147483647", math.MaxInt32, true},
	{curatorStem, zkformat.KindMutex, "-2147483648", math.MinInt32, true},
	{curatorStem, zkformat.KindWrite, "-000000001", -1, true},
}

func TestEveryClientsNodesAreUnderstood(t *testing.T) {
	for _, c := range nodeNames {
		name := c.stem + string(c.kind) + c.digits
		want := zkformat.Node{Name: name, Stem: c.stem, Kind: c.kind, Suffix: c.suffix}
		if got, ok := zkformat.ParseNode(name); !ok || got != want || got.WornOut() != c.wornOut {
			t.Errorf("%s: got %+v, %v, worn out: %v", name, got, ok, got.WornOut())
		}
	}
}

func TestOtherNamesAreNotLockNodes(t *testing.T) {
	for _, name := range []string{"", "locks", "leases", "0000000001", "lock-", "lock-1", "lock-00000000x1", "lock-9999999999", "member-0000000001", "lock-0000000001.bak"} {
		if node, ok := zkformat.ParseNode(name); ok {
			t.Errorf("%q was read as %+v", name, node)
		}
	}
}

func TestPermitsOfOneTicketDifferEvenWithOneSuffix(t *testing.T) {
	stem, seen := zkformat.NewStem(), map[string]bool{}
	for index := range 1000 {
		name := zkformat.PermitName(stem, true, index) + "2147483647"
		if node, ok := zkformat.ParseNode(name); !ok || node.Kind != zkformat.KindPermit || !strings.HasPrefix(node.Stem, stem) || seen[name] {
			t.Fatalf("permit %d is %s", index, name)
		}
		seen[name] = true
	}
}

func TestNextSuffixSeesThroughTheServersOverflow(t *testing.T) {
	for _, created := range []int64{3, 4, zkformat.RecycleFrom, zkformat.RecycleFrom + 1, math.MaxInt32} {
		for _, children := range []int32{0, 3} {
			stat := &zk.Stat{Cversion: int32(2*created - int64(children)), NumChildren: children}
			if got := zkformat.NextSuffix(stat); got != created {
				t.Errorf("%d children left of %d: got %d", children, created, got)
			}
		}
	}
}

func FuzzParseNode(f *testing.F) {
	for _, c := range nodeNames {
		f.Add(c.stem+string(c.kind)+c.digits, int32(c.suffix))
	}
	f.Fuzz(func(t *testing.T, text string, suffix int32) {
		if node, ok := zkformat.ParseNode(text); ok {
			reader := node.Downgraded()
			if again, ok := zkformat.ParseNode(reader.Name); !ok || again != reader || reader.Suffix != node.Suffix ||
				node.Name != text || !strings.HasPrefix(text, node.Stem+string(node.Kind)) {
				t.Errorf("%q was read as %+v, and its downgrade %+v as %+v", text, node, reader, again)
			}
		}
		// No stem can change how the rest of a name is read.
		for _, kind := range []zkformat.Kind{zkformat.KindMutex, zkformat.KindRead, zkformat.KindWrite, zkformat.KindPermit, "__lock__"} {
			name := fmt.Sprintf("%s%s%010d", text, kind, suffix)
			if node, ok := zkformat.ParseNode(name); !ok || node != (zkformat.Node{Name: name, Stem: text, Kind: kind, Suffix: int64(suffix)}) {
				t.Errorf("%q was read as %+v, %v", name, node, ok)
			}
		}
	})
}
