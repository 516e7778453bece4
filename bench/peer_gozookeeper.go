package main

import (
	"errors"
	"io"
	"log"
	"slices"
	"strconv"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zklease/zklease/internal/zookeeper/zkformat"
)

// peerRoot is where the peers keep their locks in ZooKeeper.
const peerRoot = "/peers"

// openPeerRoot makes peerRoot with the operator's credentials, since it has sealed ZooKeeper's root.
func (r *rig) openPeerRoot() error {
	conn, err := r.connectZooKeeper(0)
	if err != nil {
		return err
	}
	defer conn.Close()
	if err := conn.AddAuth("digest", []byte(zkformat.OperatorCredentials(r.Key))); err != nil {
		return err
	}
	if _, err := conn.Create(peerRoot, nil, 0, zk.WorldACL(zk.PermAll)); !errors.Is(err, zk.ErrNodeExists) {
		return err
	}
	return nil
}

func (r *rig) connectZooKeeper(pod int) (*zk.Conn, error) {
	conn, _, err := zk.Connect([]string{r.zooKeeperFor(pod)}, 15*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	return conn, err
}

func startGoZooKeeper(r *rig) (driver, error) {
	session := sessions(r, r.connectZooKeeper, func(conn *zk.Conn) error { conn.Close(); return nil })
	return drive(func(s shape, pod int) (locker, error) {
		conn, err := session(pod)
		return &goZooKeeperLocker{conn: conn, dir: peerDir(s)}, err
	}), r.openPeerRoot()
}

// peerDir holds a shape's locks. Those of go-zookeeper and Curator differ in their first letter.
func peerDir(s shape) string { return peerRoot + "/" + s.name }

type goZooKeeperLocker struct {
	conn *zk.Conn
	dir  string
	held *zk.Lock
}

func (l *goZooKeeperLocker) acquire(n int, _ bool) (int64, error) {
	l.held = zk.NewLock(l.conn, l.dir+"/g"+strconv.Itoa(n), zk.WorldACL(zk.PermAll))
	return 0, l.held.Lock()
}

func (l *goZooKeeperLocker) release() error { return l.held.Unlock() }

func (l *goZooKeeperLocker) Close() error { return nil }

// sweepKeys deletes, untimed, the node that a peer leaves for each key. ZooKeeper would otherwise
// delete Curator's in the middle of some later cell.
func (r *rig) sweepKeys(s shape) error {
	conn, err := r.connectZooKeeper(0)
	if err != nil {
		return err
	}
	defer conn.Close()
	for {
		keys, _, err := conn.Children(peerDir(s))
		if len(keys) == 0 || err != nil {
			if errors.Is(err, zk.ErrNoNode) {
				return nil
			}
			return err
		}
		for batch := range slices.Chunk(keys, 500) {
			var deletions []any
			for _, key := range batch {
				deletions = append(deletions, &zk.DeleteRequest{Path: peerDir(s) + "/" + key, Version: -1})
			}
			if _, err := conn.Multi(deletions...); err != nil && !errors.Is(err, zk.ErrNoNode) {
				return err
			}
		}
	}
}
