package cli

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/client"
)

const lockSyntax = `A LOCK is a name, with options of its own if need be: orders:key=42 or config:mode=read,namespace=shared.
Several are taken as one lease, all or none. --key, --mode, --permits and --namespace apply to each of them.`

// request is what run and acquire ask for.
type request struct {
	locks          []client.Lock
	common         client.Lock
	wait           duration
	owner, reenter string
	quiet          bool
	// detached means that the lease outlives the connection.
	detached bool
}

func (r *request) addFlags(command *cobra.Command) {
	flags := command.Flags()
	addPlaceFlags(command, &r.common)
	flags.Func("mode", "`read` or write (the default), on a ReadWrite lock", lockOptions(&r.common)["mode"])
	flags.Func("permits", "take `N` permits of a Semaphore (default 1)", lockOptions(&r.common)["permits"])
	flags.VarP(&r.wait, "wait", "w", "how long to queue; 0 tries once (default: until granted)")
	flags.StringVar(&r.owner, "owner", "", "a `label` for the lock's status")
	flags.StringVar(&r.reenter, "reenter", "", "the `id` of a lease that already holds the locks, such as $ZKLEASE_LEASE")
	flags.BoolVarP(&r.quiet, "quiet", "q", false, "do not say what is being waited for")
	offer(command, "mode", string(client.Read), string(client.Write))
	command.ValidArgsFunction = completeLocks
}

func addPlaceFlags(command *cobra.Command, lock *client.Lock) {
	command.Flags().Func("key", "the `key`, on a keyed lock", lockOptions(lock)["key"])
	command.Flags().FuncP("namespace", "n", "the `namespace` of a lock that is shared with this one", lockOptions(lock)["namespace"])
}

// offer completes a flag's value. It could fail only for a flag that does not exist.
func offer(command *cobra.Command, flag string, values ...string) {
	_ = command.RegisterFlagCompletionFunc(flag, cobra.FixedCompletions(values, cobra.ShellCompDirectiveNoFileComp))
}

// lockOptions refuse an empty value, which is most often a variable that was never set.
func lockOptions(lock *client.Lock) map[string]func(string) error {
	text := func(target *string) func(string) error {
		return once(func(value string) error {
			if *target = value; value == "" {
				return errors.New("it is empty")
			}
			return nil
		})
	}
	return map[string]func(string) error{
		"key": text(&lock.Key), "namespace": text(&lock.Namespace), "mode": text((*string)(&lock.Mode)),
		"permits": once(func(value string) (err error) {
			if lock.Permits, err = strconv.Atoi(strings.TrimSpace(value)); err != nil || lock.Permits < 1 {
				return errors.New("give a whole number, 1 or more")
			}
			return nil
		}),
	}
}

// once refuses a second value. Whoever writes --key 7 --key 9 means to lock both, and would get only the last.
func once(set func(string) error) func(string) error {
	var earlier string
	return func(value string) error {
		if earlier != "" && earlier != value {
			return fmt.Errorf("it is %q already. Give each lock its own, as in orders:key=7 orders:key=9", earlier)
		}
		earlier = value
		return set(value)
	}
}

// parseLock reads NAME[:OPTION=VALUE,...].
func parseLock(text string, wanted client.Lock) (client.Lock, error) {
	name, options, hasOptions := strings.Cut(text, ":")
	if wanted.Name = strings.ToLower(strings.TrimSpace(name)); wanted.Name == "" {
		return wanted, usage("the name of a lock is empty")
	}
	if !lock.IsLockName(wanted.Name) {
		return wanted, usage("%q cannot name a lock, which takes letters, digits, - and dots. Give a key with --key, and a namespace with --namespace", name)
	}
	if !hasOptions {
		return wanted, nil
	}
	known := lockOptions(&wanted)
	for option := range strings.SplitSeq(options, ",") {
		name, value, _ := strings.Cut(option, "=")
		name = strings.ToLower(strings.TrimSpace(name))
		set := known[name]
		if set == nil {
			return wanted, usage("lock %q: %q is none of %s. Write it like orders:key=42, and give a key that has a comma with --key",
				text, name, strings.Join(slices.Sorted(maps.Keys(known)), ", "))
		}
		if err := set(value); err != nil {
			return wanted, usage("lock %q: %s: %w", text, name, err)
		}
	}
	return wanted, nil
}

func (r *request) parseLocks(args []string) error {
	if len(args) == 0 {
		return usage("name a lock: zklease status lists them")
	}
	for _, arg := range args {
		lock, err := parseLock(arg, r.common)
		if err != nil {
			return err
		}
		r.locks = append(r.locks, lock)
	}
	return nil
}

// duration is a flag that takes a time as the API does.
type duration struct {
	time.Duration
	given bool
}

func (d *duration) Type() string { return "duration" }

func (d *duration) String() string {
	if !d.given {
		return ""
	}
	return d.Duration.String()
}

func (d *duration) Set(text string) (err error) {
	d.Duration, err = lock.ParseDuration(text)
	d.given = true
	return err
}

// limit refuses a time limit that would end a lease as it began.
func (d *duration) limit(flag string) error {
	if d.given && d.Duration == 0 {
		return usage("--%s is 0: leave it out for no limit", flag)
	}
	return nil
}

func describe(lock client.Lock) string {
	if lock.Key != "" {
		return fmt.Sprintf("%s (key %q)", lock.Name, lock.Key)
	}
	return lock.Name
}
