package history

import (
	"fmt"
	"slices"
	"strings"
)

// checkSpans fails if, at some instant, more leases were said to be valid than the lock ever admitted.
func (r *record) checkSpans() error {
	limit := r.permits
	for _, resize := range r.resizes {
		limit = max(limit, resize.Permits)
	}
	var valid []Hold
	for _, next := range r.holds {
		if next.Until <= next.Granted {
			continue
		}
		valid = slices.DeleteFunc(valid, func(h Hold) bool { return h.Until <= next.Granted })
		if !admits(valid, limit, next) {
			var text strings.Builder
			for _, h := range append(valid, next) {
				fmt.Fprintf(&text, "\n\t%v", h)
			}
			return fmt.Errorf("these leases were valid at once:%s", &text)
		}
		valid = append(valid, next)
	}
	return nil
}
