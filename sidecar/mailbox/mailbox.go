// Package mailbox is how a sidecar hears from the operator: that a container of
// its pod has ended, or that an admin wants a lease back. The sidecar decides what
// follows, since it alone knows who asked for each lease and what they were promised.
package mailbox

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/timing"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/sidecar/lease"
)

// retryDelay follows a refusal.
const retryDelay = time.Second

// Run keeps a mailbox in each of the keeper's sessions, and acts on its mail, until ctx ends.
func Run(ctx context.Context, keeper *zksession.Keeper, pod lock.Pod, leases *lease.Table, log *slog.Logger) {
	r := Reader{Leases: leases}
	for warned := false; ctx.Err() == nil; {
		session, err := keeper.Await(ctx)
		if err != nil {
			return
		}
		err = r.follow(ctx, session, pod)
		if errors.Is(err, zksession.ErrEnded) {
			continue
		}
		if err != nil && !errors.Is(err, zk.ErrNoNode) && !warned {
			warned = true
			log.Warn("cannot keep a mailbox, so forced releases and news of crashes will not arrive", "error", err)
		}
		timing.Pause(ctx, retryDelay)
	}
}

// Reader passes one pod's mail on to its lease table.
type Reader struct {
	Leases *lease.Table
	// obeyed are the forced releases of the last mail.
	obeyed []zkformat.ForcedRelease
}

func (r *Reader) follow(ctx context.Context, session *zksession.Session, pod lock.Pod) error {
	acl, err := awaitACL(ctx, session, zkformat.MailboxesDir(pod.Namespace))
	if err != nil || acl == nil {
		return err
	}
	node := zkformat.MailboxPath(pod, session.ID())
	if _, _, err := session.WriteSurely(zksession.Create(node, nil, acl, zk.FlagEphemeral)); err != nil && !errors.Is(err, zk.ErrNodeExists) {
		return err
	}
	for {
		data, _, changed, err := session.WatchData(node)
		if err != nil {
			return err
		}
		r.Read(zkformat.DecodeMail(data))
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// awaitACL waits for the operator to make the namespace's nodes, which it does with its first lock. It returns nil if ctx ends first.
func awaitACL(ctx context.Context, session *zksession.Session, dir string) ([]zk.ACL, error) {
	for {
		data, _, changed, err := session.WatchData(dir)
		if errors.Is(err, zk.ErrNoNode) {
			changed, err = session.WatchCreation(dir)
		}
		if acl := zkformat.DecodeMailboxACL(data); err != nil || acl != nil {
			return acl, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, nil
		}
	}
}

// Read acts on what a mailbox holds now.
func (r *Reader) Read(mail zkformat.Mail) {
	r.Leases.Reclaim(mail.Containers)
	for _, order := range mail.ForcedReleases {
		if !slices.Contains(r.obeyed, order) {
			r.Leases.Revoke(cmp.Or(order.By, "an admin")+" forced its release", func(_ string, held lease.Want) bool {
				return held.Ref == order.Lock && held.Key == order.Key
			})
		}
	}
	r.obeyed = mail.ForcedReleases
}
