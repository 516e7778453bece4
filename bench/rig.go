package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

// rig is the servers of one run. zklease's start at once, and a peer's when it is first needed.
type rig struct {
	options
	*kube.Stack
	redis  *testbed.Redis
	leader *testbed.Server
	// root is the checkout, and scratch a directory that goes with the rig.
	root, scratch string

	drivers  map[string]driver
	pods     []*testbed.Sidecar
	declared map[string]bool
	closers  []func() error

	relaysMu sync.Mutex
	// relays has the address of each server's, in a run with latency.
	relays map[string]string
}

func startRig(o options) (*rig, error) {
	r := &rig{options: o, drivers: map[string]driver{}, declared: map[string]bool{}, relays: map[string]string{}}
	if err := r.start(); err != nil {
		return nil, errors.Join(err, r.stop())
	}
	return r, nil
}

func (r *rig) start() (err error) {
	log.Print("starting ZooKeeper, the API server, the operator and Redis")
	if r.root, err = testbed.Root(); err != nil {
		return err
	}
	if r.scratch, err = os.MkdirTemp("", "zklease-bench-"); err != nil {
		return err
	}
	r.onClose(func() error { return os.RemoveAll(r.scratch) })
	if r.redis, err = testbed.StartRedis(testbed.RedisOptions{}); err != nil {
		return err
	}
	r.onClose(r.redis.Close)
	r.Stack, err = kube.StartStack(kube.StackOptions{
		ZooKeeper:    testbed.ZooKeeperOptions{Nodes: 3, Tick: 2 * time.Second, Fsync: true, FullJIT: true},
		OperatorArgs: func(*testbed.ZooKeeper) []string { return []string{"--redis", r.reach(r.redis.Addr)} },
	})
	if err != nil {
		return err
	}
	r.onClose(r.Close)
	r.leader, err = r.ZooKeeper.Leader()
	return err
}

func (r *rig) onClose(closer func() error) { r.closers = append(r.closers, closer) }

func (r *rig) stop() error {
	var errs []error
	for _, closer := range slices.Backward(r.closers) {
		errs = append(errs, closer())
	}
	return errors.Join(errs...)
}

// zooKeeperFor is the server of a pod, for every peer alike: the followers first, then the leader,
// and round again. Left to choose, one peer's lone pod might draw the leader, which saves it a hop.
func (r *rig) zooKeeperFor(pod int) string {
	followers := slices.DeleteFunc(r.ZooKeeper.Addrs(), func(addr string) bool { return addr == r.leader.Addr })
	return r.reach(append(followers, r.leader.Addr)[pod%len(r.ZooKeeper.Servers)])
}

// startSidecar starts a sidecar with default settings, which the caller must close.
func (r *rig) startSidecar(name string, pod int, o testbed.SidecarOptions) (*testbed.Sidecar, error) {
	o.Pod, o.ZooKeeper = fmt.Sprintf("%s-%d", name, pod), r.zooKeeperFor(pod)
	return testbed.StartSidecar(r.SidecarOptions(o))
}

// pod returns one of the sidecars that all cells share.
func (r *rig) pod(n int) (*testbed.Sidecar, error) {
	for len(r.pods) <= n {
		var o testbed.SidecarOptions
		if r.profile != "" {
			program, err := r.build("profiled")
			if err = errors.Join(err, os.MkdirAll(r.profile, 0o750)); err != nil {
				return nil, err
			}
			o.Program, o.Args = program, []string{"--profile", r.profile}
		}
		sidecar, err := r.startSidecar("pod", len(r.pods), o)
		if err != nil {
			return nil, err
		}
		r.onClose(func() error { sidecar.Stop(); return sidecar.Close() })
		r.pods = append(r.pods, sidecar)
	}
	return r.pods[n], nil
}

// build compiles one of the programs under bench/, unless this run has.
func (r *rig) build(name string) (string, error) {
	program := filepath.Join(r.scratch, name)
	if _, err := os.Stat(program); err == nil {
		return program, nil
	}
	return program, execute(exec.Command("go", "build", "-C", filepath.Join(r.root, "bench", name), "-o", program, "."))
}

// declare makes those of the locks that this run has not made yet, and waits until they are Ready.
func (r *rig) declare(spec v1alpha1.DistributedLockSpec, names ...string) error {
	var calls errgroup.Group
	calls.SetLimit(8)
	for _, name := range names {
		if !r.declared[name] {
			r.declared[name] = true
			calls.Go(func() error {
				_, err := r.Declare(context.Background(), metav1.NamespaceDefault, name, spec)
				return err
			})
		}
	}
	return calls.Wait()
}

// execute runs a command, and shows its output if it fails.
func execute(command *exec.Cmd) error {
	if output, err := command.CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", command, err, output)
	}
	return nil
}

// sessions gives each pod one client of a peer, which lasts as long as the rig.
func sessions[T any](r *rig, connect func(pod int) (T, error), disconnect func(T) error) func(pod int) (T, error) {
	clients := map[int]T{}
	return func(pod int) (T, error) {
		if client, ok := clients[pod]; ok {
			return client, nil
		}
		client, err := connect(pod)
		if err == nil {
			clients[pod] = client
			r.onClose(func() error { return disconnect(client) })
		}
		return client, err
	}
}
