package backend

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
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/controllers/schedule"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// The cache's indexes of locks: by their declared path, and by each node above it.
const (
	byPath     = "spec.path"
	byAncestor = "spec.path.ancestors"
)

// IndexPaths lets a cache find the locks whose paths overlap.
func IndexPaths(ctx context.Context, indexer client.FieldIndexer) error {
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

// Admit refuses a lock that may not have the path that it declares.
func (z *ZooKeeper) Admit(ctx context.Context, resource *v1alpha1.DistributedLock, _ *zkformat.Published, isPublished bool) error {
	if resource.Spec.Path == "" {
		return nil
	}
	if refusal := z.checkPath(resource.Spec); refusal != nil {
		return refusal
	}
	if isPublished {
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
		if err := z.Cache.List(ctx, &overlapping, query, client.UnsafeDisableDeepCopy); err != nil {
			return err
		}
		for i := range overlapping.Items {
			if rival := &overlapping.Items[i]; rival.UID != resource.UID && z.contends(rival) && precedes(rival, resource) {
				return zkadmin.Conflict(resource.Spec.Path, schedule.RefOf(rival), rival.Spec.Path)
			}
		}
	}
	return nil
}

func (z *ZooKeeper) checkPath(spec v1alpha1.DistributedLockSpec) *report.Refusal {
	under := func(dir string) bool { return zkadmin.Within(spec.Path, dir) }
	switch {
	case under(zkformat.Root) || under("/zookeeper"):
		return report.Refuse(v1alpha1.ReasonPathNotAllowed, "path %s is in zklease's or ZooKeeper's own tree: choose another, or leave path out", spec.Path)
	case z.OwnEnsemble:
		return nil
	case !slices.ContainsFunc(z.AllowedPaths, under):
		return report.Refuse(v1alpha1.ReasonPathNotAllowed,
			"path %s is not under the operator's --allowed-paths (%s): have it added there, or leave path out", spec.Path, cmp.Or(strings.Join(z.AllowedPaths, ", "), "none"))
	case spec.Access == "":
		return report.Refuse(v1alpha1.ReasonAccessRequired,
			"on a shared ZooKeeper, a lock with a path must state its access: create it again with access: Open to let clients such as Curator contend, or set access: Namespace to keep them out")
	}
	return nil
}

// contends reports whether a lock has its path, or may be about to get it.
func (z *ZooKeeper) contends(resource *v1alpha1.DistributedLock) bool {
	if resource.DeletionTimestamp != nil || z.checkPath(resource.Spec) != nil {
		return false
	}
	ready := meta.FindStatusCondition(resource.Status.Conditions, v1alpha1.ConditionReady)
	return ready == nil || !report.IsAboutPath(ready.Reason)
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
