package backend

import (
	"context"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/controllers/schedule"
	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// ZooKeeper is the default Backend. Its cache needs IndexPaths.
type ZooKeeper struct {
	Config zksession.Config
	// OwnEnsemble lets locks declare any path, and not only those under AllowedPaths.
	OwnEnsemble  bool
	AllowedPaths []string
	Cache        client.Reader
	Queue        *schedule.Queue
}

func (z *ZooKeeper) Survey(_ context.Context, l Lock) (lock.Sample, error) {
	sample, err := l.Nodes.Survey(l.Published)
	if err != nil {
		return sample, err
	}
	if l.Nodes.Unwatched() {
		z.Queue.Soon(l.Ref)
	}
	return sample, l.Nodes.Tidy(l.Published)
}

func (*ZooKeeper) SurveyKey(_ context.Context, l Lock, key string) ([]lock.Place, error) {
	return l.Nodes.SurveyKeys(l.Published, []string{key})
}

func (*ZooKeeper) Evict(_ context.Context, l Lock, places []lock.Place) error {
	return l.Nodes.Evict(places)
}

func (*ZooKeeper) Drained(_ context.Context, l Lock) (bool, error) {
	return l.Nodes.Drained(l.Published)
}

func (z *ZooKeeper) Address() string { return z.Config.Connect }

func (z *ZooKeeper) Path(def *zkformat.Published) string { return z.Config.Chroot() + def.Path }
