package zksession

import (
	"time"

	"github.com/go-zookeeper/zk"
)

func (s *Session) absolute(path string) string {
	if path == "/" && s.chroot != "" {
		return s.chroot
	}
	return s.chroot + path
}

// Get reads a node. Like every read, it may be behind the leader: see Sync.
func (s *Session) Get(path string) (data []byte, stat *zk.Stat, err error) {
	err = s.retry(func() (err error) {
		data, stat, err = s.conn.Get(s.absolute(path))
		return err
	})
	return data, stat, err
}

// Children lists a node's children, in no order.
func (s *Session) Children(path string) (names []string, stat *zk.Stat, err error) {
	err = s.retry(func() (err error) {
		names, stat, err = s.conn.Children(s.absolute(path))
		return err
	})
	return names, stat, err
}

// ACL reads who may do what to a node.
func (s *Session) ACL(path string) (acl []zk.ACL, stat *zk.Stat, err error) {
	err = s.retry(func() (err error) {
		acl, stat, err = s.conn.GetACL(s.absolute(path))
		return err
	})
	return acl, stat, err
}

// Sync lets this session's server catch up with the leader. Unlike Barrier it writes nothing, and proves nothing.
func (s *Session) Sync() error {
	return s.retry(func() error {
		_, err := s.conn.Sync("/")
		return err
	})
}

// CatchUp is a Sync that callers share. Every watch on a change made before asOf has fired when it returns.
func (s *Session) CatchUp() (asOf time.Time, err error) {
	sent, err, _ := s.catchingUp.Do("", func() (any, error) {
		sent := time.Now()
		return sent, s.Sync()
	})
	return sent.(time.Time), err
}
