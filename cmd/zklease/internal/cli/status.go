package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/zklease/zklease/sidecar/client"
)

func statusCommand() *cobra.Command {
	var wanted client.Lock
	command := &cobra.Command{
		Use:   "status [LOCK] [flags]",
		Short: "Show who holds a lock and who waits, or list the locks and this pod's leases",
		Example: `  zklease status orders --key 42
  zklease status leader --held   # as a probe`,
		ValidArgsFunction: completeLocks,
	}
	addPlaceFlags(command, &wanted)
	held := command.Flags().Bool("held", false, "only exit with 0 if this pod holds the lock, and with 1 if not")
	asJSON := addOutputFlag(command)
	return calling(command, func(sidecar *client.Client, args []string) (err error) {
		switch {
		case len(args) > 1, len(args) == 0 && (*held || wanted != client.Lock{}):
			return usage("name one lock")
		case len(args) == 0:
			return showAll(command.Context(), sidecar, *asJSON)
		}
		if wanted, err = parseLock(args[0], wanted); err != nil {
			return err
		}
		if *held {
			return checkHeld(command.Context(), sidecar, wanted)
		}
		return showLock(command.Context(), sidecar, wanted, *asJSON)
	})
}

// checkHeld asks only the sidecar, so that a probe does not fail in an outage that the lease survives.
func checkHeld(ctx context.Context, sidecar *client.Client, wanted client.Lock) error {
	if holds, err := sidecar.Holds(ctx, wanted); holds || err != nil {
		return failed(err)
	}
	return fmt.Errorf("this pod does not hold %s", describe(wanted))
}

func showLock(ctx context.Context, sidecar *client.Client, wanted client.Lock, asJSON bool) error {
	status, err := sidecar.Status(ctx, wanted)
	if err != nil {
		return failed(err)
	}
	if asJSON {
		return printJSON(status)
	}
	about := ""
	if status.Approximate {
		about = "about "
	}
	fmt.Printf("%s/%s: %s, %s%d held, %d waiting\n", status.Namespace, status.Name, kind(status.Definition), about, status.Held, status.Waiting)
	var rows [][]string
	for i, o := range slices.Concat(status.Holders, status.Waiters) {
		state, pod := "holds", o.Pod
		if i >= len(status.Holders) {
			state = "waits"
		}
		if o.Pod == "" {
			pod = "(foreign)"
		} else if o.Namespace != status.Namespace {
			pod = o.Namespace + "/" + o.Pod
		}
		rows = append(rows, []string{state, pod, o.Owner, o.Key, share(o.Mode, o.Permits), age(o.Since)})
	}
	return printTable("\nSTATE\tPOD\tOWNER\tKEY\tSHARE\tFOR", rows)
}

// showAll lists the pod's leases even when the store, which knows the locks, is out of reach.
func showAll(ctx context.Context, sidecar *client.Client, asJSON bool) error {
	leases, err := sidecar.Leases(ctx)
	if err != nil {
		return failed(err)
	}
	locks, storeErr := sidecar.Locks(ctx)
	if asJSON {
		return errors.Join(printJSON(map[string]any{"locks": locks, "leases": leases}), failed(storeErr))
	}
	if storeErr == nil && len(locks) == 0 {
		fmt.Println("This namespace declares no locks.")
	}
	var lockRows, leaseRows [][]string
	for _, def := range locks {
		lockRows = append(lockRows, []string{def.Name, kind(def)})
	}
	for _, lease := range leases {
		for _, held := range lease.Locks {
			leaseRows = append(leaseRows, []string{
				lease.ID, held.Name, lease.Owner, held.Key, share(held.Mode, held.Permits), strconv.FormatInt(held.Token, 10), age(lease.Since),
			})
		}
	}
	return errors.Join(printTable("LOCK\tTYPE", lockRows), printTable("\nLEASE\tLOCK\tOWNER\tKEY\tSHARE\tTOKEN\tFOR", leaseRows), failed(storeErr))
}

func kind(def client.Definition) string {
	text := def.Type
	if def.Permits != nil {
		text += fmt.Sprintf(" of %d", *def.Permits)
	}
	if def.Keyed {
		text = "keyed " + text
	}
	if def.Deleting {
		text += " (being deleted)"
	} else if def.NotReady != "" {
		text += " (not Ready: " + def.NotReady + ")"
	}
	return text
}

func share(mode client.Mode, permits int) string {
	if permits > 0 {
		return strconv.Itoa(permits)
	}
	return string(mode)
}

func age(since time.Time) string { return max(time.Since(since), 0).Round(time.Second).String() }

// printTable quotes a cell that could move the cursor: owners and keys are other pods' text.
func printTable(header string, rows [][]string) error {
	if len(rows) == 0 {
		return nil
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, header)
	for _, row := range rows {
		for i, cell := range row {
			if cell == "" {
				row[i] = "-"
			} else if strings.ContainsFunc(cell, func(r rune) bool { return !strconv.IsPrint(r) }) {
				row[i] = strconv.Quote(cell)
			}
		}
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	return table.Flush()
}
