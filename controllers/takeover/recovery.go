package takeover

import (
	"context"
	"time"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/controllers/report"
	"github.com/zklease/zklease/controllers/state"
	"github.com/zklease/zklease/controllers/zkadmin"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

// missedElections is how many ZooKeeper may have held, unseen by the operator, before it lost its data.
const missedElections = 64

// update changes the state Secret, unless a later operator has put its name there.
func (r *Runner) update(ctx context.Context, change func(*state.Record)) (state.Record, error) {
	return r.secrets.Update(ctx, func(record *state.Record) error {
		if record.Leader != r.id {
			return errDeposed
		}
		change(record)
		return nil
	})
}

// observe records what the operator must know if ZooKeeper loses its data, and reports whether it has.
func (r *Runner) observe(ctx context.Context, zooKeeper *zkadmin.Tree) (record state.Record, lost bool, err error) {
	epoch, err := zooKeeper.Epoch()
	if err != nil {
		return record, false, err
	}
	longest, err := r.longestSession(ctx)
	if err != nil {
		return record, false, err
	}
	record, err = r.update(ctx, func(record *state.Record) {
		record.LongestSession = max(record.LongestSession, longest)
		// The Secret may have come from a backup that is older than the last raise.
		record.TokenOffset = max(record.TokenOffset, zooKeeper.PublishedOffset)
		// An epoch that has gone back is a backup that was restored.
		lost = record.Tree != "" && (record.Tree != zooKeeper.Identity || epoch < record.HighestEpoch)
		if !lost {
			record.Tree, record.HighestEpoch = zooKeeper.Identity, epoch
		}
	})
	return record, lost, err
}

// longestSession finds out by asking for the longest that a sidecar would count on.
func (r *Runner) longestSession(ctx context.Context) (time.Duration, error) {
	config := r.config.ZooKeeper
	ctx, cancel := context.WithTimeout(ctx, config.Timeout)
	defer cancel()
	config.Timeout, config.Log = zksession.MaxTimeout, nil
	probe, err := zksession.Open(ctx, config)
	if err != nil {
		return 0, err
	}
	defer probe.Close()
	return probe.Timeout(), nil
}

// awaitSafeToPublish returns once it is safe to publish. In a tree that has lost its data, that
// is when the holders that it forgot have run out of time, and tokens are above theirs.
func (r *Runner) awaitSafeToPublish(ctx context.Context, zooKeeper *zkadmin.Tree) (state.Record, error) {
	record, lost, err := r.observe(ctx, zooKeeper)
	if err != nil || !lost {
		return record, err
	}
	if err := zooKeeper.Suspend(); err != nil {
		return record, err
	}
	r.refuse(ctx, report.Refuse(v1alpha1.ReasonRecovering,
		"ZooKeeper has lost or changed its data, so holders that it has forgotten may still be at work: locks come back at %s, when their leases have run out",
		time.Now().Add(record.LongestSession).UTC().Format(time.RFC3339)))
	select {
	case <-time.After(record.LongestSession):
	case <-zooKeeper.Disturbed:
		return record, errTermOver
	case <-ctx.Done():
		return record, ctx.Err()
	}
	epoch, err := zooKeeper.Epoch()
	if err != nil {
		return record, err
	}
	return r.update(ctx, func(record *state.Record) {
		record.TokenOffset += record.HighestEpoch + missedElections
		record.Tree, record.HighestEpoch = zooKeeper.Identity, epoch
	})
}

func (r *Runner) noteEpoch(record state.Record) {
	epoch := record.HighestEpoch + record.TokenOffset
	if r.TokenEpoch.Swap(epoch) != epoch && epoch >= zkformat.Epochs*3/4 {
		r.log.Warn("fencing tokens are running out, and no lock is granted without one", "electionsLeft", zkformat.Epochs-1-epoch)
	}
}
