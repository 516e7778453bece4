package main

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.etcd.io/etcd/client/v3/concurrency"

	"github.com/zklease/zklease/test/testbed"
)

func startEtcd(r *rig) (driver, error) {
	program, err := r.build("etcdserver")
	if err != nil {
		return nil, err
	}
	cluster := &testbed.Process{Command: []string{program, filepath.Join(r.scratch, "etcd")}, Log: filepath.Join(r.scratch, "etcd.log")}
	var endpoints []string
	for range 3 {
		client, clientErr := testbed.FreeAddr()
		peer, peerErr := testbed.FreeAddr()
		if err := errors.Join(clientErr, peerErr); err != nil {
			return nil, err
		}
		endpoints, cluster.Command = append(endpoints, client), append(cluster.Command, client, peer)
	}
	cluster.Ready = func() error {
		for _, endpoint := range endpoints {
			if err := (testbed.API{URL: "http://" + endpoint}).Call(context.Background(), http.MethodGet, "/health", "").Want(http.StatusOK); err != nil {
				return err
			}
		}
		return nil
	}
	r.onClose(func() error { cluster.Kill(); return nil })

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
	}), cluster.Start()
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
