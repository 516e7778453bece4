package plugin

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"
	"unicode"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/duration"

	"github.com/zklease/zklease/api/v1alpha1"
)

// printTables prints the locks, then their holders and waiters, then whatever needs a sentence.
func printTables(out io.Writer, locks []lockReport, withNamespace bool) error {
	summary := table{{"LOCK", "TYPE", "PERMITS", "HELD", "WAITING", "READY"}}
	queue := table{{"LOCK", "STATE", "POD", "OWNER", "KEY", "MODE", "PERMITS", "AGE", "SUSPECT"}}
	var notes []string
	for _, lock := range locks {
		name, status, permits := lock.Name, lock.Status, ""
		if withNamespace {
			name = lock.Namespace + "/" + name
		}
		if lock.Spec.Permits != nil {
			permits = fmt.Sprint(*lock.Spec.Permits)
		}
		ready := cmp.Or(meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady),
			&metav1.Condition{Status: metav1.ConditionUnknown, Message: "the operator has not seen it yet: check that it is running"})
		summary = append(summary, []string{name, string(lock.Spec.Type), permits, fmt.Sprint(status.Held), fmt.Sprint(status.Waiting), string(ready.Status)})
		if ready.Status != metav1.ConditionTrue {
			notes = append(notes, fmt.Sprintf("%s is not Ready: %s", name, printable(ready.Message)))
		}

		var listed int32
		for _, holder := range status.Holders {
			queue, listed = append(queue, row(name, "holds", holder)), listed+max(holder.Permits, 1)
		}
		for _, waiter := range status.Waiters {
			queue = append(queue, row(name, "waits", waiter))
		}
		if status.Approximate {
			notes = append(notes, name+" is too large to read whole: the counts are estimates, and only some holders and waiters are listed")
		} else if listed < status.Held || len(status.Waiters) < int(status.Waiting) {
			notes = append(notes, fmt.Sprintf("%s: only the oldest %d holders and waiters are listed", name, v1alpha1.MaxListed))
		}
	}

	parts := []string{summary.String()}
	if len(queue) > 1 {
		parts = append(parts, queue.String())
	}
	if len(notes) > 0 {
		parts = append(parts, strings.Join(notes, "\n")+"\n")
	}
	_, err := io.WriteString(out, strings.Join(parts, "\n"))
	return err
}

func row(lock, state string, c v1alpha1.Contender) []string {
	permits := ""
	if c.Permits > 0 {
		permits = fmt.Sprint(c.Permits)
	}
	// The owner has a column of its own.
	who := v1alpha1.Contender{Pod: c.Pod, Namespace: c.Namespace, Foreign: c.Foreign}.Who()
	return []string{lock, state, who, c.Owner, c.Key, c.Mode, permits, duration.HumanDuration(max(time.Since(c.Since.Time), 0)), c.Suspect}
}

// table is a header and rows.
type table [][]string

// String leaves out the columns that no row fills.
func (t table) String() string {
	var filled []int
	for column := range t[0] {
		if slices.ContainsFunc(t[1:], func(row []string) bool { return row[column] != "" }) {
			filled = append(filled, column)
		}
	}
	var text strings.Builder
	aligned := tabwriter.NewWriter(&text, 0, 0, 3, ' ', 0)
	for _, row := range t {
		var cells []string
		for _, column := range filled {
			cells = append(cells, cmp.Or(printable(row[column]), "-"))
		}
		fmt.Fprintln(aligned, strings.Join(cells, "\t"))
	}
	_ = aligned.Flush() // A strings.Builder takes every write.
	return text.String()
}

// printable quotes text that would otherwise steer the terminal or break the table.
func printable(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
