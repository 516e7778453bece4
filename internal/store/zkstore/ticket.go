package zkstore

import (
	"context"
	"errors"
	"path"
	"sync"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
)

var errNodeDeleted = lock.Errorf(lock.ErrLost, "its node was deleted from ZooKeeper")

// ticket is a place in a queue and then, once it is granted, a lock.Grant.
type ticket struct {
	queue   *Queue
	session *zksession.Session
	site    zkformat.Site
	stem    string
	keyed   bool
	acl     []zk.ACL
	permits int
	callers func() *lock.Callers
	// retain takes a share in the claim's charge, which uncharge gives up once the nodes are gone.
	retain   func() func()
	uncharge func()

	created time.Time
	zxid    int64
	// token counts from the first of the zxid, until that is known.
	token  int64
	tokens int
	limit  int
	// alone means that the queue was empty when the ticket joined it, and permitsInUse were then taken.
	alone        bool
	permitsInUse int
	rivals       int
	ctx          context.Context
	lose         context.CancelCauseFunc

	// mu is held across writes to the ticket's nodes, so that they happen in order.
	mu   sync.Mutex
	node zkformat.Node
	// paths are the nodes that it has now. The first carries the note.
	paths []string
	// taken counts the permits among them.
	taken       int
	markedBrief bool
	granted     bool
	// noted is who the note in ZooKeeper names.
	noted *lock.Callers
	// ownChanged is the watch on its own node, which only a grant that lasts gets.
	ownChanged <-chan struct{}
}

// newTicket returns the nth of those that one write makes.
func (r *request) newTicket(site zkformat.Site, n, of int) *ticket {
	tokens := lock.TokensPerGrant / of
	return &ticket{
		queue: r.queue, session: r.def.session, site: site, stem: zkformat.NewStem(), keyed: r.def.Keyed, acl: r.def.ACL,
		permits: r.claim.Permits, callers: r.claim.Callers, retain: r.claim.Retain, created: time.Now(), token: int64(n * tokens), tokens: tokens,
	}
}

// note returns the data for the ticket's node, which the caller is about to write.
func (t *ticket) note() []byte {
	t.noted = t.callers()
	return lock.Note{Pod: t.queue.pod, Callers: *t.noted, Permits: t.permits}.Encode()
}

// enqueued records the ticket's node. From here on it must end in remove.
func (t *ticket) enqueued(nodePath string, zxid int64) {
	t.node, _ = zkformat.ParseNode(path.Base(nodePath))
	t.paths, t.zxid = []string{nodePath}, zxid
	t.ctx, t.lose = context.WithCancelCause(t.session.Context())
	t.session.Pin()
	t.uncharge = t.retain()
	// It would keep the whole request in memory.
	t.retain = nil
	t.queue.mu.Lock()
	defer t.queue.mu.Unlock()
	t.queue.tickets[t] = struct{}{}
}

func (t *ticket) grant(limit int) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.granted, t.limit = true, limit
}

// Token implements lock.Grant.
func (t *ticket) Token() int64 { return t.token }

// Tokens implements lock.Grant.
func (t *ticket) Tokens() int { return t.tokens }

// Limit implements lock.Grant.
func (t *ticket) Limit() int { return t.limit }

// Rivals implements lock.Grant.
func (t *ticket) Rivals() int { return t.rivals }

// Describe implements lock.Grant.
func (t *ticket) Describe() {
	// It fails only if the node or the session is gone, which the holder learns anyway.
	go func() { _ = t.tend() }()
}

// Connected implements lock.Grant.
func (t *ticket) Connected() bool { return t.session.Unreachable() == nil }

// Context implements lock.Grant.
func (t *ticket) Context() context.Context { return t.ctx }

// ValidFor implements lock.Grant.
func (t *ticket) ValidFor() time.Duration {
	if t.ctx.Err() != nil {
		return 0
	}
	return t.session.ValidFor()
}

// Downgrade implements lock.Grant. As in Curator 5.5, the read node takes the
// write node's suffix, so it is ahead of every writer that queued meanwhile.
func (t *ticket) Downgrade(ctx context.Context) error {
	return t.change(ctx, func() error {
		t.mu.Lock()
		defer t.mu.Unlock()
		if len(t.paths) == 0 {
			return nil
		}
		reader := t.node.Downgraded()
		readerPath := t.site.Queue + "/" + reader.Name
		_, repeated, err := t.session.WriteSurely(
			zksession.Create(readerPath, t.note(), t.acl, zk.FlagEphemeral), zksession.Delete(t.paths[0], zksession.AnyVersion))
		switch {
		case err == nil, repeated && errors.Is(err, zk.ErrNodeExists):
			t.node, t.paths, t.ownChanged = reader, []string{readerPath}, nil
			return nil
		case errors.Is(err, zk.ErrNoNode):
			t.lose(errNodeDeleted)
			return errNodeDeleted
		default:
			return t.queue.explain(err)
		}
	})
}

// Release implements lock.Grant.
func (t *ticket) Release(ctx context.Context) error {
	if t.ValidFor() == 0 {
		go t.discard()
		return lock.Errorf(lock.ErrLost, "%v", context.Cause(t.ctx))
	}
	return t.change(ctx, t.remove)
}

func (t *ticket) change(ctx context.Context, call func() error) error {
	_, err := detached(ctx, t.queue.client, nil, func() (struct{}, error) { return struct{}{}, call() })
	return err
}
