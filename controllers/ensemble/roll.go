// Package ensemble looks after ZooKeeper's servers, rather than what they hold: it
// examines the settings of any ensemble, and restarts the members of the bundled one.
package ensemble

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// +kubebuilder:rbac:groups=apps,namespace=zklease-system,resources=statefulsets,resourceNames=zklease-zookeeper,verbs=get
// +kubebuilder:rbac:groups="",namespace=zklease-system,resources=pods/eviction,resourceNames=zklease-zookeeper-0;zklease-zookeeper-1;zklease-zookeeper-2;zklease-zookeeper-3;zklease-zookeeper-4,verbs=create

const (
	statefulSetName = "zklease-zookeeper"
	lookInterval    = 2 * time.Second
)

// Roller replaces the members of the bundled ensemble that run an earlier revision of its StatefulSet.
//
// Kubernetes cannot be left to. Members must start in parallel, since none is ready without a
// quorum, and it then restarts the last one even while another is down (kubernetes#96218).
type Roller struct {
	Kube      client.Client
	Live      client.Reader
	Namespace string
	// ZooKeeper names the members in the order of their pods.
	ZooKeeper zksession.Config
	Log       *slog.Logger
}

// member is one pod of the StatefulSet, as it stands.
type member struct {
	// pod is nil while it is missing or being deleted.
	pod      *corev1.Pod
	outdated bool
	// settled means that ready has had its value for the StatefulSet's minReadySeconds.
	ready, settled bool
	// mode is what the server says it is, such as "leader". It is empty if it does not serve.
	mode string
}

// Start implements manager.Runnable.
func (r *Roller) Start(ctx context.Context) error {
	for said := ""; timing.Pause(ctx, lookInterval); {
		obstacle := ""
		if err := r.step(ctx); err != nil {
			obstacle = err.Error()
		}
		if obstacle != "" && obstacle != said && ctx.Err() == nil {
			r.Log.Info("waiting to update the next member of ZooKeeper", "cause", obstacle)
		}
		said = obstacle
	}
	return nil
}

// step replaces a member if one is due, or says what is in the way.
func (r *Roller) step(ctx context.Context) error {
	var set appsv1.StatefulSet
	if err := r.Live.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: statefulSetName}, &set); err != nil {
		return err
	}
	if set.Status.ObservedGeneration != set.Generation || set.Status.UpdatedReplicas == set.Status.Replicas {
		return nil
	}
	members, err := r.members(ctx, &set)
	if err != nil {
		return err
	}
	pod, err := nextToReplace(members)
	if pod == nil {
		return err
	}
	// An eviction shares the disruption budget with whoever is draining a node.
	eviction := &policyv1.Eviction{DeleteOptions: &metav1.DeleteOptions{Preconditions: &metav1.Preconditions{UID: &pod.UID}}}
	if err := r.Kube.SubResource("eviction").Create(ctx, pod, eviction); err != nil {
		return err
	}
	r.Log.Info("restarting a member of ZooKeeper to update it", "pod", pod.Name)
	return nil
}

func (r *Roller) members(ctx context.Context, set *appsv1.StatefulSet) ([]member, error) {
	servers, err := r.ZooKeeper.Servers()
	if err != nil {
		return nil, err
	}
	members := make([]member, len(servers))
	for i, server := range servers {
		var pod corev1.Pod
		err := r.Live.Get(ctx, client.ObjectKey{Namespace: r.Namespace, Name: memberName(i)}, &pod)
		if apierrors.IsNotFound(err) || pod.DeletionTimestamp != nil {
			continue
		}
		if err != nil {
			return nil, err
		}
		ready, since := readiness(&pod)
		members[i] = member{
			pod: &pod, outdated: pod.Labels[appsv1.StatefulSetRevisionLabel] != set.Status.UpdateRevision,
			ready: ready, settled: time.Since(since) >= time.Duration(set.Spec.MinReadySeconds)*time.Second,
		}
		if ready {
			// A pod stays ready for some seconds after its server has left the quorum.
			status, _ := r.ZooKeeper.Ask(ctx, server, "srvr")
			members[i].mode = status["Mode"]
		}
	}
	return members, nil
}

func memberName(ordinal int) string { return fmt.Sprintf("%s-%d", statefulSetName, ordinal) }

func readiness(pod *corev1.Pod) (ready bool, since time.Time) {
	for _, condition := range pod.Status.Conditions {
		if condition.Type == corev1.PodReady {
			return condition.Status == corev1.ConditionTrue, condition.LastTransitionTime.Time
		}
	}
	return false, pod.CreationTimestamp.Time
}

// nextToReplace takes a member that is down first, since that costs nothing and the update may be
// its cure. One that serves goes only while all do, and the leader goes last, for a single election.
func nextToReplace(members []member) (*corev1.Pod, error) {
	if i := slices.IndexFunc(members, func(m member) bool { return m.outdated && !m.ready && m.settled }); i >= 0 {
		return members[i].pod, nil
	}
	var next *corev1.Pod
	for i, m := range members {
		switch {
		case !m.ready || m.mode == "":
			return nil, fmt.Errorf("%s is not in the quorum", memberName(i))
		case !m.settled:
			return nil, fmt.Errorf("%s has only just joined the quorum", memberName(i))
		case m.outdated && (next == nil || m.mode != "leader"):
			next = m.pod
		}
	}
	return next, nil
}
