package main

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"strings"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"
	"golang.org/x/sync/errgroup"

	"github.com/zklease/zklease/test/testbed"
)

// startEtcdMembers starts three processes, as ZooKeeper has, and returns their endpoints.
func startEtcdMembers(r *rig) (endpoints []string, err error) {
	program, err := r.build("etcdserver")
	if err != nil {
		return nil, err
	}
	var members []*testbed.Process
	var cluster []string
	for _, name := range []string{"etcd-0", "etcd-1", "etcd-2"} {
		client, clientErr := testbed.FreeAddr()
		peer, peerErr := testbed.FreeAddr()
		if err := errors.Join(clientErr, peerErr); err != nil {
			return nil, err
		}
		dir, api := filepath.Join(r.scratch, name), testbed.API{URL: "http://" + client}
		members = append(members, &testbed.Process{
			Command: []string{program, dir, name, client, peer}, Log: dir + ".log",
			Ready: func() error { return api.Call(context.Background(), http.MethodGet, "/health", "").Want(http.StatusOK) },
		})
		endpoints, cluster = append(endpoints, r.reach(client)), append(cluster, name+"=http://"+peer)
	}
	// None is ready without another.
	var starting errgroup.Group
	for _, member := range members {
		member.Command = append(member.Command, strings.Join(cluster, ","))
		r.onClose(func() error { member.Kill(); return nil })
		starting.Go(member.Start)
	}
	return endpoints, starting.Wait()
}

func startEtcd(r *rig) (driver, error) {
	endpoints, err := startEtcdMembers(r)
	connect := func(int) (*clientv3.Client, error) { return clientv3.New(clientv3.Config{Endpoints: endpoints}) }
	client := sessions(r, connect, (*clientv3.Client).Close)
	return drive(func(s shape, pod int) (locker, error) {
		c, err := client(pod)
		if err != nil {
			return nil, err
		}
		// A Mutex does not exclude others of the same Session, so each caller needs its own.
		session, err := concurrency.NewSession(c)
		return &etcdLocker{Session: session, shape: s}, err
	}), err
}

type etcdLocker struct {
	*concurrency.Session
	shape shape
	held  *concurrency.Mutex
}

func (l *etcdLocker) acquire(n int, _ bool) (int64, error) {
	l.held = concurrency.NewMutex(l.Session, l.shape.lockName(n))
	return 0, l.held.Lock(context.Background())
}

func (l *etcdLocker) release() error { return l.held.Unlock(context.Background()) }
