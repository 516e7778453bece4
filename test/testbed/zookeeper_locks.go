package testbed

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/internal/zookeeper/zktree"
)

// Session opens a session with no credentials, for the length of a test.
func (z *ZooKeeper) Session(t testing.TB) *zksession.Session {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	defer cancel()
	session, err := zksession.Open(ctx, zksession.Config{Connect: z.ConnectString(), TickTime: z.Tick, Timeout: time.Minute})
	Must(t, err)
	t.Cleanup(session.Close)
	return session
}

// Publish makes or changes locks as the operator would, but open to all. That spares a test the API server.
func (z *ZooKeeper) Publish(t testing.TB, definitions ...lock.Definition) {
	t.Helper()
	session, open := z.Session(t), zk.WorldACL(zk.PermAll)
	defer session.Close()
	for _, def := range definitions {
		def.UID = "1"
		published := &zkformat.Published{Definition: def, Path: zkformat.DefaultPath(def.Ref), ACL: open}
		for _, node := range []string{zkformat.DefinitionsDir(def.Namespace), published.Path, zkformat.Serving} {
			Must(t, session.Ensure(node, open, open))
		}
		err := zktree.Publish(session, published, zktree.Unpublished, open)
		if errors.Is(err, zk.ErrNodeExists) {
			err = zktree.Publish(session, published, zksession.AnyVersion, open)
		}
		Must(t, err)
	}
}
