package controllers

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// mailboxPatience covers a sidecar that takes its first lock before it has made its mailbox.
const mailboxPatience = 5 * time.Second

// answerReleases carries out the forced releases that the lock's annotations ask for.
func (r *lockReconciler) answerReleases(ctx context.Context, term *term, resource *v1alpha1.DistributedLock, found standing) error {
	before := resource.DeepCopy()
	changed := false
	for name, text := range before.Annotations {
		id, isRequest := strings.CutPrefix(name, v1alpha1.ReleaseAnnotationPrefix)
		if !isRequest {
			continue
		}
		var request v1alpha1.ReleaseRequest
		if json.Unmarshal([]byte(text), &request) != nil || !time.Now().Before(request.Expires.Time) {
			delete(resource.Annotations, name)
			changed = true
			continue
		}
		r.queue.after(refOf(resource), time.Until(request.Expires.Time))
		if request.Outcome != nil {
			continue
		}
		outcome, err := r.release(term, resource, found, id, request)
		if err != nil {
			return err
		}
		request.Outcome = &outcome
		answer, err := json.Marshal(request)
		if err != nil {
			return err
		}
		resource.Annotations[name], changed = string(answer), true
	}
	if !changed {
		return nil
	}
	// With no check of the version, since an answer that is lost to a conflict would be given again, after the holder has gone.
	return r.client.Patch(ctx, resource, client.MergeFrom(before))
}

// release only tells the holder's sidecar. To delete its node would let the next holder start before this one had heard.
func (r *lockReconciler) release(term *term, resource *v1alpha1.DistributedLock, found standing, id string, request v1alpha1.ReleaseRequest) (v1alpha1.ReleaseOutcome, error) {
	namespace := cmp.Or(request.Namespace, resource.Namespace)
	what := "the lock"
	if request.Key != "" {
		what = fmt.Sprintf("key %.256q", request.Key)
	}
	recall := zkformat.ForcedRelease{ID: id, Lock: refOf(resource), Key: request.Key, By: fmt.Sprintf("%.256s", request.By)}
	outcome := v1alpha1.ReleaseOutcome{Message: fmt.Sprintf("pod %s/%s does not hold %s", namespace, request.Pod, what)}
	entries := found.Places
	if found.Approximate {
		var err error
		if entries, err = term.Lock(recall.Lock).SurveyKey(found.published, request.Key); err != nil {
			return outcome, err
		}
	}
	var told *lock.Note
	for _, entry := range entries {
		if note := entry.Note; note == nil || !entry.Granted || entry.Key != request.Key || note.Pod.Name != request.Pod || note.Pod.Namespace != namespace {
			continue
		}
		switch err := term.Recall(found.published, entry, recall); {
		case errors.Is(err, zkadmin.ErrNoMailbox) && time.Since(entry.Created) > mailboxPatience:
			outcome.Message = fmt.Sprintf("the sidecar of pod %s/%s has no mailbox in ZooKeeper: its log says why", namespace, request.Pod)
		case err != nil:
			return outcome, err
		default:
			told = entry.Note
		}
	}
	if told == nil {
		return outcome, nil
	}
	message := fmt.Sprintf("%s took %s from pod %s/%s", cmp.Or(recall.By, "An admin"), what, namespace, request.Pod)
	r.log.Info("forced a release", "lock", recall.Lock, "pod", namespace+"/"+request.Pod, "key", request.Key, "by", recall.By)
	warn(r.events, resource, podReference(told.Pod), "ForcedRelease", "Release", message)
	forcedReleases.Inc()
	return v1alpha1.ReleaseOutcome{Told: true, Message: message}, nil
}
