package history_test

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zklease/zklease/test/robustness/history"
)

const (
	overlap = "valid at once"
	noOrder = "no order"
)

func TestVerdicts(t *testing.T) {
	type holds = []history.Hold
	for name, c := range map[string]struct {
		permits int
		resizes []history.Resize
		holds   holds
		want    []string
	}{
		"one after another": {holds: holds{{Token: 1, Granted: 1, Until: 3}, {Token: 2, Granted: 4, Until: 5}}},
		"two holders": {
			holds: holds{{Token: 1, Granted: 1, Until: 5}, {Token: 2, Granted: 4, Until: 6}},
			want:  []string{overlap, noOrder},
		},
		"a grant that arrived after it had run out": {
			holds: holds{{Token: 1, Granted: 5, Until: 1}, {Token: 2, Granted: 4, Until: 6}},
		},
		"a grant wholly inside another's validity": {
			holds: holds{{Token: 1, Granted: 1, Until: 9}, {Token: 2, Asked: 3, Granted: 5, Until: 4}},
			want:  []string{noOrder},
		},
		"a repeated token": {
			holds: holds{{Token: 7, Granted: 1, Until: 2}, {Token: 7, Granted: 3, Until: 4}},
			want:  []string{noOrder},
		},
		"a token too large for JSON": {holds: holds{{Token: 1 << 53, Granted: 1, Until: 2}}, want: []string{noOrder}},
		"a foreign client has no token": {
			holds: holds{{Token: 7, Granted: 1, Until: 2}, {Granted: 3, Until: 4}},
		},
		"readers together": {
			holds: holds{{Shared: true, Token: 2, Granted: 1, Until: 5}, {Shared: true, Token: 1, Granted: 2, Until: 6}},
		},
		"a writer beside a reader": {
			holds: holds{{Shared: true, Token: 1, Granted: 1, Until: 5}, {Token: 2, Granted: 2, Until: 6}},
			want:  []string{overlap, noOrder},
		},
		"a writer's token below a reader's": {
			holds: holds{{Shared: true, Token: 2, Granted: 1, Until: 2}, {Token: 1, Granted: 3, Until: 4}},
			want:  []string{noOrder},
		},
		"a downgrade admits readers": {holds: holds{
			{Token: 1, Granted: 1, Until: 4},
			{Root: "0", Shared: true, Token: 1, Asked: 2, Granted: 3, Until: 8},
			{Shared: true, Token: 2, Granted: 5, Until: 6},
		}},
		"a downgrade lets a writer in": {
			holds: holds{
				{Token: 1, Granted: 1, Until: 4},
				{Root: "0", Shared: true, Token: 1, Asked: 2, Granted: 3, Until: 8},
				{Token: 2, Granted: 5, Until: 6},
			},
			want: []string{overlap, noOrder},
		},
		"re-entry with another token": {
			holds: holds{{Token: 1, Granted: 1, Until: 5}, {Root: "0", Token: 2, Asked: 2, Granted: 3, Until: 4}},
			want:  []string{noOrder},
		},
		"a full semaphore": {permits: 3, holds: holds{{Permits: 2, Granted: 1, Until: 5}, {Permits: 1, Granted: 2, Until: 5}}},
		"one permit too many": {
			permits: 3,
			holds:   holds{{Permits: 2, Granted: 1, Until: 5}, {Permits: 2, Granted: 2, Until: 5}},
			want:    []string{overlap, noOrder},
		},
		"holders outlast a shrink": {
			permits: 2,
			resizes: []history.Resize{{Permits: 1, From: 3, To: 4}},
			holds:   holds{{Permits: 1, Granted: 1, Until: 9}, {Permits: 1, Granted: 5, Until: 9}},
		},
		"a grant ignores a shrink": {
			permits: 2,
			resizes: []history.Resize{{Permits: 1, From: 3, To: 4}},
			holds:   holds{{Permits: 1, Granted: 1, Until: 9}, {Permits: 1, Asked: 5, Granted: 6, Until: 9}},
			want:    []string{noOrder},
		},
	} {
		t.Run(name, func(t *testing.T) {
			var h history.History
			h.Semaphore("a", c.permits)
			for _, resize := range c.resizes {
				h.Resized("a", resize)
			}
			for i, hold := range c.holds {
				hold.Lock, hold.Client, hold.Lease = "a", i, strconv.Itoa(i)
				hold.Root = cmp.Or(hold.Root, hold.Lease)
				h.Add(hold)
			}
			pictures := t.TempDir()
			err := h.Check(pictures)
			if (err != nil) != (c.want != nil) {
				t.Fatalf("got %v, want %q", err, c.want)
			}
			for _, want := range c.want {
				if !strings.Contains(err.Error(), want) {
					t.Errorf("got %v, want %q", err, want)
				}
			}
			if drawn, _ := os.ReadDir(pictures); (len(drawn) == 1) != (err != nil) {
				t.Errorf("drew %v for the verdict %v", drawn, err)
			}
		})
	}
}

func TestAFallingTokenIsFoundAtEverySeam(t *testing.T) {
	for _, bad := range []int{1, 199, 200, 399, 400, 401, 999, 1000, 1099} {
		var h history.History
		var err error
		for i := range 1100 {
			at, lease := time.Duration(10*i), strconv.Itoa(i)
			hold := history.Hold{Lock: "a", Lease: lease, Root: lease, Token: int64(i + 1), Asked: at, Granted: at + 1, Until: at + 2}
			if i == bad {
				hold.Token--
			}
			h.Add(hold)
			if i == 999 || i == 1099 {
				err = cmp.Or(err, h.Check(t.TempDir()))
			}
		}
		if err == nil {
			t.Errorf("missed the token of grant %d", bad)
		}
	}
}
