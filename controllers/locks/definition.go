package locks

import (
	"slices"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/schedule"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// definitionOf is what sidecars are told of a resource, less what its backend adds.
func definitionOf(resource *v1alpha1.DistributedLock, tokenOffset int64) *zkformat.Published {
	spec := resource.Spec
	want := &zkformat.Published{
		Definition: lock.Definition{
			Ref:    schedule.RefOf(resource),
			UID:    string(resource.UID),
			Type:   lock.Type(spec.Type),
			Keyed:  spec.Keyed,
			Strict: spec.Fairness == v1alpha1.FairnessStrict,
		},
		Path:        spec.Path,
		Open:        spec.Access == v1alpha1.AccessOpen,
		SharedWith:  slices.DeleteFunc(slices.Sorted(slices.Values(spec.SharedWith)), func(name string) bool { return name == resource.Namespace }),
		TokenOffset: tokenOffset,
	}
	if spec.Permits != nil {
		want.Permits = int(*spec.Permits)
	}
	if want.Path == "" {
		want.Path = zkformat.DefaultPath(want.Ref)
	}
	return want
}
