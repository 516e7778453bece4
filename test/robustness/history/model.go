package history

import (
	"cmp"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/anishathalye/porcupine"
)

// The operations of the model, besides Resize. A request that was refused, or whose outcome is
// unknown, entitles no one to anything and is left out.
type (
	grant Hold
	free  Hold
)

// state is one lock. Its holders are sorted by lease.
type state struct {
	holders      []Hold
	limit        int
	highestToken int64
}

func (s state) grant(h Hold) (state, bool) {
	if !admits(s.holders, s.limit, h) {
		return s, false
	}
	if h.Root != h.Lease {
		if !slices.ContainsFunc(s.holders, func(other Hold) bool { return other.Root == h.Root && other.Token == h.Token }) {
			return s, false
		}
	} else if fenced := !h.Shared && h.Permits == 0 && h.Token != 0; fenced && h.Token <= s.highestToken {
		return s, false
	}
	s.holders = append(slices.Clone(s.holders), h)
	slices.SortFunc(s.holders, func(a, b Hold) int { return cmp.Compare(a.Lease, b.Lease) })
	s.highestToken = max(s.highestToken, h.Token)
	return s, h.Token < 1<<53
}

func (s state) free(h Hold) (state, bool) {
	held := len(s.holders)
	s.holders = slices.DeleteFunc(slices.Clone(s.holders), func(other Hold) bool { return other.Lease == h.Lease })
	return s, len(s.holders) < held
}

func model(limit int) porcupine.Model {
	return porcupine.Model{
		Init: func() any { return state{limit: limit} },
		Step: func(before, input, _ any) (ok bool, after any) {
			s := before.(state)
			switch op := input.(type) {
			case grant:
				s, ok = s.grant(Hold(op))
			case free:
				s, ok = s.free(Hold(op))
			case Resize:
				s.limit, ok = op.Permits, true
			}
			return ok, s
		},
		Equal: func(first, second any) bool {
			a, b := first.(state), second.(state)
			return a.limit == b.limit && a.highestToken == b.highestToken && slices.Equal(a.holders, b.holders)
		},
		DescribeOperation: func(input, _ any) string {
			switch op := input.(type) {
			case grant:
				return "grant: " + Hold(op).String()
			case free:
				return "free " + op.Lease
			}
			return fmt.Sprintf("resize %+v", input)
		},
		DescribeState: func(s any) string { return fmt.Sprintf("%+v", s) },
	}
}

// checkOrder asks Porcupine for an order of the grants that a correct lock could have produced.
func (r *record) checkOrder(pictures, lock string) error {
	for start := 0; start == 0 || start+window/2 < len(r.holds); start += window / 2 {
		operations := r.operations(r.holds[start:min(start+window, len(r.holds))])
		verdict := porcupine.CheckOperationsTimeout(model(r.permits), operations, time.Minute)
		if verdict == porcupine.Unknown {
			return fmt.Errorf("the checker ran out of time on the holds from %v on, which is no pass", r.holds[start].Granted)
		}
		if verdict == porcupine.Illegal {
			picture := filepath.Join(pictures, url.QueryEscape(lock)+".html")
			if err := draw(picture, model(r.permits), operations); err != nil {
				picture = err.Error()
			}
			return fmt.Errorf("no order of its grants keeps exclusion, permits, re-entry and rising tokens: see %s", picture)
		}
	}
	return nil
}

func (r *record) operations(holds []Hold) []porcupine.Operation {
	var operations []porcupine.Operation
	add := func(client int, input any, from, to time.Duration) {
		operations = append(operations, porcupine.Operation{ClientId: client, Input: input, Call: int64(from), Return: int64(to)})
	}
	// The picture has a row for each client, and the first for resizes.
	rows := map[int]int{}
	roots := map[string]bool{}
	for _, h := range holds {
		roots[h.Lease] = true
	}
	for _, h := range holds {
		if !roots[h.Root] {
			continue // It re-entered a lease of an earlier window.
		}
		if rows[h.Client] == 0 {
			rows[h.Client] = len(rows) + 1
		}
		// Under a fixed limit, a late grant and an early release are never harder to order than the
		// real ones. Saying so spares Porcupine a search that is exponential in the waiters.
		earliest := h.Asked
		if len(r.resizes) == 0 && h.Root == h.Lease {
			earliest = max(h.Asked, min(h.Granted, h.Until))
		}
		add(rows[h.Client], grant(h), earliest, h.Granted)
		add(rows[h.Client], free(h), max(h.Asked, h.Until), max(h.Granted, h.Until))
	}
	for _, resize := range r.resizes {
		add(0, resize, resize.From, resize.To)
	}
	return operations
}

func draw(path string, m porcupine.Model, operations []porcupine.Operation) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o750); err != nil {
		return err
	}
	_, info := porcupine.CheckOperationsVerbose(m, operations, time.Minute)
	return porcupine.VisualizePath(m, info, path)
}
