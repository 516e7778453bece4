package report

import (
	"fmt"

	"github.com/zklease/zklease/api/v1alpha1"
)

// Refusal is a lasting reason why a lock cannot be used, as its Ready condition gives it.
type Refusal struct{ Reason, Message string } //nolint:errname // It is a condition first, and an error only on its way up.

func (r *Refusal) Error() string { return r.Message }

// Refuse returns a Refusal.
func Refuse(reason, format string, args ...any) *Refusal {
	return &Refusal{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// Why is the reason, which is empty if there is no refusal.
func (r *Refusal) Why() string {
	if r == nil {
		return ""
	}
	return r.Reason
}

// IsAboutPath reports whether a reason for not being Ready lies in what is at the lock's path, or who has it.
func IsAboutPath(reason string) bool {
	return reason == v1alpha1.ReasonPathConflict || reason == v1alpha1.ReasonForeignData || reason == v1alpha1.ReasonAccessMismatch
}
