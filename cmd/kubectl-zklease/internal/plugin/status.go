package plugin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
)

// report is what status prints, and its JSON form.
type report struct {
	// Stale is set if the operator is down. Warning says so, or that there is no telling.
	Stale   bool         `json:"stale"`
	Warning string       `json:"warning,omitempty"`
	Locks   []lockReport `json:"locks"`
}

type lockReport struct {
	Namespace string                         `json:"namespace"`
	Name      string                         `json:"name"`
	Spec      v1alpha1.DistributedLockSpec   `json:"spec"`
	Status    v1alpha1.DistributedLockStatus `json:"status"`
}

type statusOptions struct {
	cluster
	command              *cobra.Command
	name, output         string
	watch, allNamespaces bool
}

func statusCommand(flags *genericclioptions.ConfigFlags) *cobra.Command {
	var o statusOptions
	o.command = &cobra.Command{
		Use:     "status [LOCK]",
		Short:   "Show who holds locks and who waits, and for how long",
		Example: "  kubectl zklease status\n  kubectl zklease status vendor-api -w",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(command *cobra.Command, args []string) (err error) {
			if o.output = strings.ToLower(o.output); o.output != "" && o.output != "json" {
				return fmt.Errorf("--output is %q: give json, or leave it out for tables", o.output)
			}
			if len(args) > 0 {
				o.name = lockName(args[0])
			}
			if o.cluster, err = connect(flags); err != nil {
				return err
			}
			if o.allNamespaces {
				o.namespace = metav1.NamespaceAll
			}
			return o.run(command.Context())
		},
	}
	o.command.Flags().BoolVarP(&o.watch, "watch", "w", false, "print again whenever something changes")
	o.command.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "show the locks of every namespace")
	o.command.Flags().StringVarP(&o.output, "output", "o", "", "json, in place of tables")
	return o.command
}

func (o *statusOptions) run(ctx context.Context) error {
	var locks v1alpha1.DistributedLockList
	if o.name != "" && !o.allNamespaces {
		lock, err := o.lock(ctx, o.name)
		if err != nil {
			return err
		}
		locks.Items = append(locks.Items, *lock)
	} else if err := o.List(ctx, &locks, o.selection(metav1.ListOptions{})...); err != nil {
		return explain(err)
	}
	shown := o.report(ctx, locks.Items)
	if err := o.print(shown); err != nil || !o.watch {
		return err
	}
	return o.follow(ctx, shown)
}

func (o *statusOptions) selection(raw metav1.ListOptions) []client.ListOption {
	options := []client.ListOption{&client.ListOptions{Namespace: o.namespace, Raw: &raw, Limit: raw.Limit, Continue: raw.Continue}}
	if o.name != "" {
		options = append(options, client.MatchingFields{"metadata.name": o.name})
	}
	return options
}

// follow looks at its copy of the locks on a timer, since an operator that goes down changes none of them.
func (o *statusOptions) follow(ctx context.Context, shown report) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	informer := toolscache.NewSharedInformer(&toolscache.ListWatch{
		ListWithContextFunc: func(ctx context.Context, raw metav1.ListOptions) (runtime.Object, error) {
			var locks v1alpha1.DistributedLockList
			return &locks, o.List(ctx, &locks, o.selection(raw)...)
		},
		WatchFuncWithContext: func(ctx context.Context, raw metav1.ListOptions) (watch.Interface, error) {
			return o.Watch(ctx, &v1alpha1.DistributedLockList{}, o.selection(raw)...)
		},
	}, &v1alpha1.DistributedLock{}, 0)
	go informer.RunWithContext(ctx)

	for tick := time.Tick(500 * time.Millisecond); ; {
		select {
		case <-ctx.Done():
			return nil
		case <-tick:
		}
		var locks []v1alpha1.DistributedLock
		for _, object := range informer.GetStore().List() {
			locks = append(locks, *object.(*v1alpha1.DistributedLock))
		}
		next := o.report(ctx, locks)
		if !informer.HasSynced() || ctx.Err() != nil || reflect.DeepEqual(next, shown) {
			continue
		}
		if shown = next; o.output == "" {
			fmt.Fprintf(o.command.OutOrStdout(), "\n--- %s\n", time.Now().Format(time.TimeOnly))
		}
		if err := o.print(shown); err != nil {
			return err
		}
	}
}

func (o *statusOptions) report(ctx context.Context, locks []v1alpha1.DistributedLock) report {
	r := report{Locks: []lockReport{}}
	operatorLease := ""
	for _, lock := range locks {
		r.Locks = append(r.Locks, lockReport{Namespace: lock.Namespace, Name: lock.Name, Spec: lock.Spec, Status: lock.Status})
		operatorLease = cmp.Or(operatorLease, lock.Status.OperatorLease)
	}
	slices.SortFunc(r.Locks, func(a, b lockReport) int {
		return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
	})
	if operatorLease == "" {
		return r
	}
	switch err := o.checkOperator(ctx, operatorLease); {
	case errors.Is(err, errOperatorDown):
		r.Stale, r.Warning = true, fmt.Sprintf("%v, so this status is stale. Locks still work.", err)
	case apierrors.IsForbidden(err):
		r.Warning = "cannot tell whether the operator is keeping this status up to date, since you may not read its Lease: the chart's operator.leaseReaders allows that"
	case err != nil:
		r.Warning = fmt.Sprintf("cannot tell whether the operator is keeping this status up to date: %v", err)
	}
	return r
}

var errOperatorDown = errors.New("the operator is down")

// checkOperator reads the Lease that the operator renews, given as namespace/name.
func (c cluster) checkOperator(ctx context.Context, operatorLease string) error {
	namespace, name, _ := strings.Cut(operatorLease, "/")
	var lease coordinationv1.Lease
	if err := c.Get(ctx, client.ObjectKey{Namespace: namespace, Name: name}, &lease); client.IgnoreNotFound(err) != nil {
		return err
	}
	spec := lease.Spec
	if spec.RenewTime == nil || spec.LeaseDurationSeconds == nil {
		return errOperatorDown
	}
	if time.Since(spec.RenewTime.Time) > time.Duration(*spec.LeaseDurationSeconds)*time.Second {
		return fmt.Errorf("%w (last seen at %s)", errOperatorDown, spec.RenewTime.Format(time.RFC3339))
	}
	return nil
}

func (o *statusOptions) print(r report) error {
	if r.Warning != "" {
		fmt.Fprintln(o.command.ErrOrStderr(), "Warning:", r.Warning)
	}
	if o.output == "json" {
		encoder := json.NewEncoder(o.command.OutOrStdout())
		encoder.SetIndent("", "  ")
		return encoder.Encode(r)
	}
	if len(r.Locks) == 0 {
		fmt.Fprintf(o.command.ErrOrStderr(), "No locks found in %s.\n", cmp.Or(o.namespace, "any namespace"))
		return nil
	}
	return printTables(o.command.OutOrStdout(), r.Locks, o.allNamespaces)
}
