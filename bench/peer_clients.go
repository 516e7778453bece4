package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os/exec"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/sidecar/client"
	"github.com/zklease/zklease/test/testbed"
)

func startGoClient(r *rig) (driver, error) {
	return driveSidecars(r, v1alpha1.BackendZooKeeper, "", func(locks shapeLocks, sidecar *testbed.Sidecar) (locker, error) {
		c, err := client.New(sidecar.URL)
		return &goLocker{shapeLocks: locks, client: c}, err
	}), nil
}

type goLocker struct {
	shapeLocks
	client *client.Client
	lease  *client.Lease
}

func (l *goLocker) acquire(n int, read bool) (token int64, err error) {
	if l.lease, err = l.client.Acquire(context.Background(), l.nth(n, read)); err != nil {
		return 0, err
	}
	return l.lease.Token(), nil
}

func (l *goLocker) release() error { return l.lease.Release() }

func (*goLocker) Close() error { return nil }

func startCommands(r *rig) (driver, error) {
	program, err := testbed.Build("zklease")
	return driveSidecars(r, v1alpha1.BackendZooKeeper, "", func(locks shapeLocks, sidecar *testbed.Sidecar) (locker, error) {
		return &commandLocker{shapeLocks: locks, program: program, url: sidecar.URL}, nil
	}), err
}

// commandLocker starts a process for each call, as a script does.
type commandLocker struct {
	shapeLocks
	program, url string
	grant        client.Grant
}

func (l *commandLocker) acquire(n int, read bool) (int64, error) {
	lock := l.nth(n, read)
	command := exec.Command(l.program, "acquire", lock.Name, "--url", l.url, "-o", "json")
	if lock.Key != "" {
		command.Args = append(command.Args, "--key", lock.Key)
	} else if read {
		command.Args = append(command.Args, "--mode", "read")
	}
	output, err := command.Output()
	if err != nil {
		return 0, fmt.Errorf("%s: %w", command, err)
	}
	err = json.Unmarshal(output, &l.grant)
	return l.grant.Token(), err
}

func (l *commandLocker) release() error {
	return execute(exec.Command(l.program, "release", l.grant.ID, "--url", l.url))
}

func (*commandLocker) Close() error { return nil }
