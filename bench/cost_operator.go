package main

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
)

// applyToUsable counts from the start of kubectl, so with its own start-up.
func applyToUsable(r *rig) ([]figure, error) {
	kubectl, toolErr := testbed.Tool("bin/kubectl")
	sidecar, podErr := r.pod(0)
	if err := errors.Join(toolErr, podErr); err != nil {
		return nil, err
	}
	var usable, applied []time.Duration
	for i := range 11 {
		name := fmt.Sprint("applied-", i)
		apply := exec.Command(kubectl, "--kubeconfig", r.Kubeconfig, "--cache-dir", r.scratch, "apply", "-f", "-")
		apply.Stdin = strings.NewReader("{apiVersion: zklease.dev/v1alpha1, kind: DistributedLock, metadata: {name: " + name + "}}")
		began := time.Now()
		if err := execute(apply); err != nil {
			return nil, err
		}
		applied = append(applied, time.Since(began))
		var granted time.Time
		if err := soon(func() (err error) { granted, err = takeOnce(sidecar, name); return err }); err != nil {
			return nil, err
		}
		usable = append(usable, granted.Sub(began))
	}
	return []figure{
		timeWithin("kubectl apply to usable", median(usable), 200*time.Millisecond),
		{"of which kubectl itself", milliseconds(median(applied))},
	}, nil
}

func rateWhileWatched(r *rig) ([]figure, error) {
	if err := r.warmUp(zklease, []shape{fleet}); err != nil {
		return nil, err
	}
	// Long enough for the operator to write the status more than once.
	t := timing{leadIn, 2 * r.window}
	var watched, unwatched []float64
	for round := range r.rounds {
		with, withErr := r.time(zklease, fleet, t)
		r.Operator.Stop()
		without, withoutErr := r.time(zklease, fleet, t)
		if err := errors.Join(withErr, withoutErr, r.Operator.Start()); err != nil {
			return nil, err
		}
		watched, unwatched = append(watched, with.rate), append(unwatched, without.rate)
		// Once a new lock is Ready, the operator has started and been through the old ones.
		if err := r.declare(v1alpha1.DistributedLockSpec{}, fmt.Sprint("restarted-", round)); err != nil {
			return nil, err
		}
	}
	return []figure{{"a hot lock's rate with the operator, over that without", atLeast(median(watched), median(unwatched), 0.95)}}, nil
}

func manyLocks(r *rig) ([]figure, error) {
	const count, namespace = 5000, "many"
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	if err := r.EnsureNamespace(ctx, namespace); err != nil {
		return nil, err
	}
	began := time.Now()
	var calls errgroup.Group
	calls.SetLimit(1 + 8)
	calls.Go(func() error { return r.awaitAllReady(ctx, namespace, count) })
	for i := range count {
		calls.Go(func() error {
			return r.Client.Create(ctx, &v1alpha1.DistributedLock{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: fmt.Sprint("lock-", i)}})
		})
	}
	if err := calls.Wait(); err != nil {
		return nil, err
	}
	took := time.Since(began)
	memory, err := memoryWithin("operator memory then", r.Operator.Pid(), 200)
	return []figure{{"5,000 locks applied to all Ready", judged(fmt.Sprintf("%.1f s", took.Seconds()), "60 s", took <= time.Minute)}, memory}, err
}

// awaitAllReady watches, since to list thousands of locks again and again would slow the API server.
func (r *rig) awaitAllReady(ctx context.Context, namespace string, count int) error {
	ready := map[string]bool{}
	// The API server ends a watch that falls behind.
	for len(ready) < count {
		changes, err := r.Client.Watch(ctx, &v1alpha1.DistributedLockList{}, &client.ListOptions{Namespace: namespace, Raw: &metav1.ListOptions{ResourceVersion: "0"}})
		if err != nil {
			return fmt.Errorf("with %d locks Ready: %w", len(ready), err)
		}
		for change := range changes.ResultChan() {
			lock, ok := change.Object.(*v1alpha1.DistributedLock)
			if ok && meta.IsStatusConditionTrue(lock.Status.Conditions, v1alpha1.ConditionReady) {
				if ready[lock.Name] = true; len(ready) == count {
					break
				}
			}
		}
		changes.Stop()
	}
	return nil
}
