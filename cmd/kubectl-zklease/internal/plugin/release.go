package plugin

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
	"github.com/spf13/cobra"
	authenticationv1 "k8s.io/api/authentication/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
)

const (
	answerTimeout = 20 * time.Second
	// requestLifetime matters only if this process is killed. It leaves room for a clock that is behind the cluster's.
	requestLifetime = 2 * time.Minute
)

type releaseOptions struct {
	cluster
	command     *cobra.Command
	holder, key string
	yes         bool
}

func releaseCommand(flags *genericclioptions.ConfigFlags) *cobra.Command {
	var o releaseOptions
	o.command = &cobra.Command{
		Use:   "release LOCK --holder POD [--key KEY]",
		Short: "Take a lock from the pod that holds it",
		Long: "Take a lock from the pod that holds it. The pod's leases on it are lost at once, and the lock\n" +
			"passes on when the pod releases them or the time that it was promised runs out.",
		Example: "  kubectl zklease release db-migration --holder web-6d4b75cb6d-x2x7k\n  kubectl zklease release orders --key 1042 --holder billing/worker-0 --yes",
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 || strings.TrimSpace(o.holder) == "" {
				return errors.New("name one lock and its holder: kubectl zklease release LOCK --holder POD")
			}
			return nil
		},
		RunE: func(command *cobra.Command, args []string) (err error) {
			if o.cluster, err = connect(flags); err != nil {
				return err
			}
			return o.run(command.Context(), lockName(args[0]))
		},
	}
	o.command.Flags().StringVar(&o.holder, "holder", "", "the pod that holds the lock; NAMESPACE/POD if it is in another namespace")
	o.command.Flags().StringVar(&o.key, "key", "", "the key, on a keyed lock")
	o.command.Flags().BoolVarP(&o.yes, "yes", "y", false, "do not ask first")
	return o.command
}

func (o *releaseOptions) run(ctx context.Context, name string) error {
	lock, err := o.lock(ctx, name)
	if err != nil {
		return err
	}
	if err := o.check(ctx, lock); err != nil {
		return err
	}
	request := v1alpha1.ReleaseRequest{Pod: bareName(o.holder, "pod"), Key: o.key}
	if namespace, pod, elsewhere := strings.Cut(request.Pod, "/"); elsewhere {
		request.Namespace, request.Pod = namespace, pod
	}
	if !o.yes && !o.confirm(ctx, lock) {
		return errors.New("nothing was released: answer y, or pass --yes")
	}
	var self authenticationv1.SelfSubjectReview
	if err := o.Create(ctx, &self); err != nil {
		return err
	}
	request.By, request.Expires = self.Status.UserInfo.Username, metav1.NewTime(time.Now().Add(requestLifetime))

	outcome, err := o.ask(ctx, lock, request)
	switch {
	case err != nil:
		return err
	case !outcome.Told && slices.ContainsFunc(lock.Status.Holders, func(holder v1alpha1.Contender) bool { return holder.Foreign }):
		return fmt.Errorf("%s. A foreign client, such as Curator, cannot be told to let go: stop it", outcome.Message)
	case !outcome.Told:
		return fmt.Errorf("%s: see kubectl zklease status %s -n %s", outcome.Message, lock.Name, lock.Namespace)
	}
	_, err = fmt.Fprintf(o.command.OutOrStdout(), "%s.\nIt passes on when the pod releases it, or within the pod's session timeout.\n", outcome.Message)
	return err
}

func (o *releaseOptions) check(ctx context.Context, lock *v1alpha1.DistributedLock) error {
	switch {
	case lock.Spec.Keyed && o.key == "":
		return fmt.Errorf("lock %s is keyed: say which key with --key", lock.Name)
	case !lock.Spec.Keyed && o.key != "":
		return fmt.Errorf("lock %s has no keys: leave --key out", lock.Name)
	case lock.Status.OperatorLease == "":
		return nil
	}
	// Whoever may not read the Lease finds out by waiting.
	if err := o.checkOperator(ctx, lock.Status.OperatorLease); errors.Is(err, errOperatorDown) {
		return fmt.Errorf("%w, and a forced release goes through it: bring it back, or delete the holder's pod", err)
	}
	return nil
}

func (o *releaseOptions) confirm(ctx context.Context, lock *v1alpha1.DistributedLock) bool {
	fmt.Fprintf(o.command.ErrOrStderr(), "If %s is still working and does not check its lease, it will overlap with the next holder.\nTake %s/%s from it? [y/N] ",
		o.holder, lock.Namespace, lock.Name)
	answer := make(chan string, 1)
	go func() {
		line, _ := bufio.NewReader(o.command.InOrStdin()).ReadString('\n')
		answer <- strings.ToLower(strings.TrimSpace(line))
	}()
	select {
	case line := <-answer:
		return line == "y" || line == "yes"
	case <-ctx.Done():
		return false
	}
}

// ask puts the request on the lock, and takes it off again whether or not the operator has answered.
func (o *releaseOptions) ask(ctx context.Context, lock *v1alpha1.DistributedLock, request v1alpha1.ReleaseRequest) (outcome *v1alpha1.ReleaseOutcome, err error) {
	name := v1alpha1.ReleaseAnnotationPrefix + uuid.NewString()
	text, err := json.Marshal(request)
	if err != nil {
		return nil, err
	}
	// Watching from before the request catches the answer even if the lock, being deleted, goes right after it.
	ctx, cancel := context.WithTimeout(ctx, answerTimeout)
	defer cancel()
	changes, err := o.Watch(ctx, &v1alpha1.DistributedLockList{}, client.InNamespace(lock.Namespace), client.MatchingFields{"metadata.name": lock.Name},
		&client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: "0"}})
	if err != nil {
		return nil, err
	}
	defer changes.Stop()
	if err := o.annotate(ctx, lock, name, new(string(text))); err != nil {
		return nil, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), answerTimeout)
		defer cancel()
		if cleanErr := client.IgnoreNotFound(o.annotate(ctx, lock, name, nil)); cleanErr != nil && err != nil {
			err = fmt.Errorf("%w; the request could not be withdrawn, and stands for %v: %w", err, requestLifetime, cleanErr)
		}
	}()

	seen := false
	for change := range changes.ResultChan() {
		changed, isLock := change.Object.(*v1alpha1.DistributedLock)
		if !isLock {
			break
		}
		answer, present := changed.Annotations[name]
		if seen && !present {
			return nil, errors.New("the operator dropped the request as expired: check this machine's clock")
		}
		if seen = present; json.Unmarshal([]byte(answer), &request) == nil && request.Outcome != nil {
			return request.Outcome, nil
		}
	}
	return nil, fmt.Errorf("no answer came from the operator, so check that it is running and reaches ZooKeeper: kubectl zklease status %s -n %s", lock.Name, lock.Namespace)
}

// annotate sets an annotation, or removes it if the value is nil. The uid keeps it off a later lock of the same name.
func (o *releaseOptions) annotate(ctx context.Context, lock *v1alpha1.DistributedLock, name string, value *string) error {
	patch, err := json.Marshal(map[string]any{"metadata": map[string]any{"uid": lock.UID, "annotations": map[string]*string{name: value}}})
	if err != nil {
		return err
	}
	return o.Patch(ctx, lock.DeepCopy(), client.RawPatch(types.MergePatchType, patch))
}
