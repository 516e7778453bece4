package controllers

import (
	"cmp"
	"context"
	"errors"
	"path"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// The cache's indexes of locks: by their declared path, and by each node above it.
const (
	byPath     = "spec.path"
	byAncestor = "spec.path.ancestors"
)

func indexPaths(ctx context.Context, indexer client.FieldIndexer) error {
	declared := func(object client.Object) string { return object.(*v1alpha1.DistributedLock).Spec.Path }
	return errors.Join(
		indexer.IndexField(ctx, &v1alpha1.DistributedLock{}, byPath, func(object client.Object) []string {
			if declared(object) == "" {
				return nil
			}
			return []string{declared(object)}
		}),
		indexer.IndexField(ctx, &v1alpha1.DistributedLock{}, byAncestor, func(object client.Object) []string {
			return ancestors(declared(object))
		}))
}

func ancestors(node string) (above []string) {
	for node = path.Dir(node); len(node) > 1; node = path.Dir(node) {
		above = append(above, node)
	}
	return above
}

// admit returns a *zkadmin.Refusal if the lock may not have the backend or the path that it declares.
func (r *lockReconciler) admit(ctx context.Context, resource *v1alpha1.DistributedLock, published bool) error {
	if inRedis(resource) {
		return r.redis.admit(ctx, published)
	}
	if resource.Spec.Path == "" {
		return nil
	}
	if refusal := r.config.checkPath(resource.Spec); refusal != nil {
		return refusal
	}
	if published {
		return nil
	}
	// The tree knows the published claims. This settles the order of those that
	// arrive together: in one apply, after an outage, or after a loss of data.
	queries := []client.MatchingFields{{byPath: resource.Spec.Path}, {byAncestor: resource.Spec.Path}}
	for _, above := range ancestors(resource.Spec.Path) {
		queries = append(queries, client.MatchingFields{byPath: above})
	}
	for _, query := range queries {
		var overlapping v1alpha1.DistributedLockList
		if err := r.client.List(ctx, &overlapping, query, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		for i := range overlapping.Items {
			if rival := &overlapping.Items[i]; rival.UID != resource.UID && r.contends(rival) && precedes(rival, resource) {
				return zkadmin.Conflict(resource.Spec.Path, refOf(rival), rival.Spec.Path)
			}
		}
	}
	return nil
}

func (c *Config) checkPath(spec v1alpha1.DistributedLockSpec) *zkadmin.Refusal {
	under := func(dir string) bool { return zkadmin.Within(spec.Path, dir) }
	switch {
	case under(zkformat.Root) || under("/zookeeper"):
		return zkadmin.Refuse(v1alpha1.ReasonPathNotAllowed, "path %s is in zklease's or ZooKeeper's own tree: choose another, or leave path out", spec.Path)
	case c.OwnEnsemble:
		return nil
	case !slices.ContainsFunc(c.AllowedPaths, under):
		return zkadmin.Refuse(v1alpha1.ReasonPathNotAllowed,
			"path %s is not under the operator's --allowed-paths (%s): have it added there, or leave path out", spec.Path, cmp.Or(strings.Join(c.AllowedPaths, ", "), "none"))
	case spec.Access == "":
		return zkadmin.Refuse(v1alpha1.ReasonAccessRequired,
			"on a shared ZooKeeper, a lock with a path must state its access: create it again with access: Open to let clients such as Curator contend, or set access: Namespace to keep them out")
	}
	return nil
}

// contends reports whether a lock has its path, or may be about to get it.
func (r *lockReconciler) contends(resource *v1alpha1.DistributedLock) bool {
	if resource.DeletionTimestamp != nil || r.config.checkPath(resource.Spec) != nil {
		return false
	}
	ready := meta.FindStatusCondition(resource.Status.Conditions, v1alpha1.ConditionReady)
	return ready == nil || !isAboutPath(ready.Reason)
}

// isAboutPath reports whether a reason for not being Ready lies in what is at the lock's path, or who has it.
func isAboutPath(reason string) bool {
	return reason == v1alpha1.ReasonPathConflict || reason == v1alpha1.ReasonForeignData || reason == v1alpha1.ReasonAccessMismatch
}

// precedes puts a lock that had its path first, and then the older.
func precedes(a, b *v1alpha1.DistributedLock) bool {
	had := func(resource *v1alpha1.DistributedLock) bool {
		return strings.HasSuffix(resource.Status.Path, resource.Spec.Path)
	}
	if had(a) != had(b) {
		return had(a)
	}
	// Creation times are whole seconds. Versions that cannot be compared count as equal, and the first to publish wins.
	written, _ := resourceversion.CompareResourceVersion(a.ResourceVersion, b.ResourceVersion)
	return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), written) < 0
}
