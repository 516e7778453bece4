package locks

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
	"github.com/zklease/zklease/controllers/metrics"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// mailboxPatience covers a sidecar that takes its first lock before it has made its mailbox.
const mailboxPatience = 5 * time.Second

// answerReleases carries out the forced releases that the lock's annotations ask for.
func (p *pass) answerReleases(ctx context.Context) error {
	resource := p.resource
	if resource == nil {
		return nil
	}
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
		p.Queue.After(p.ref, time.Until(request.Expires.Time))
		if request.Outcome != nil {
			continue
		}
		outcome, err := p.release(ctx, id, request)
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
	return p.Client.Patch(ctx, resource, client.MergeFrom(before))
}

// release only tells the holder's sidecar. To delete its node would let the next holder start before this one had heard.
func (p *pass) release(ctx context.Context, id string, request v1alpha1.ReleaseRequest) (v1alpha1.ReleaseOutcome, error) {
	namespace := cmp.Or(request.Namespace, p.ref.Namespace)
	what := "the lock"
	if request.Key != "" {
		what = fmt.Sprintf("key %.256q", request.Key)
	}
	order := zkformat.ForcedRelease{ID: id, Lock: p.ref, Key: request.Key, By: fmt.Sprintf("%.256s", request.By)}
	outcome := v1alpha1.ReleaseOutcome{Message: fmt.Sprintf("pod %s/%s does not hold %s", namespace, request.Pod, what)}
	places := p.sample.Places
	if p.sample.Approximate && p.Keyed == (request.Key != "") {
		var err error
		if places, err = p.Backends[p.Backend()].SurveyKey(ctx, p.Lock, request.Key); err != nil {
			return outcome, err
		}
	}
	var told *lock.Note
	for _, place := range places {
		if note := place.Note; note == nil || !place.Granted || place.Key != request.Key || note.Pod.Name != request.Pod || note.Pod.Namespace != namespace {
			continue
		}
		switch err := p.term.ForceRelease(place, order); {
		case errors.Is(err, zkadmin.ErrNoMailbox) && time.Since(place.Created) > mailboxPatience:
			outcome.Message = fmt.Sprintf("the sidecar of pod %s/%s has no mailbox in ZooKeeper: its log says why", namespace, request.Pod)
		case err != nil:
			return outcome, err
		default:
			told = place.Note
		}
	}
	if told == nil {
		return outcome, nil
	}
	message := fmt.Sprintf("%s took %s from pod %s/%s", cmp.Or(order.By, "An admin"), what, namespace, request.Pod)
	p.Log.Info("forced a release", "lock", order.Lock, "pod", namespace+"/"+request.Pod, "key", request.Key, "by", order.By)
	metrics.ForcedReleases.Inc()
	report.Warn(p.Events, p.resource, report.PodReference(told.Pod), "ForcedRelease", "Release", message)
	return v1alpha1.ReleaseOutcome{Told: true, Message: message}, nil
}
