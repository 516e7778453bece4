// Package interop tests zklease beside clients that it did not write, on an ensemble that it does not own.
package interop

import (
	"errors"
	"fmt"
	"log"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/curator"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

var (
	stack      *kube.Stack
	podA, podB *testbed.Sidecar
	java       *curator.Client
	// plain is a ZooKeeper client with no credentials.
	plain *zk.Conn
)

func TestMain(m *testing.M) {
	if err := run(m); err != nil {
		log.Fatal(err)
	}
}

func run(m *testing.M) (err error) {
	stack, err = kube.StartStack(kube.StackOptions{
		// The server sweeps up empty containers all the time, instead of once a minute.
		ZooKeeper:    testbed.ZooKeeperOptions{Properties: []string{"znode.container.checkIntervalMs=20", "znode.container.maxPerMinute=600000"}},
		OperatorArgs: func(*testbed.ZooKeeper) []string { return []string{"--own-ensemble=false", "--allowed-paths=/curator"} },
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.Close()) }()
	for name, pod := range map[string]**testbed.Sidecar{"pod-a": &podA, "pod-b": &podB} {
		if *pod, err = testbed.StartSidecar(stack.SidecarOptions(testbed.SidecarOptions{Pod: name})); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, (*pod).Close()) }()
	}
	if java, err = curator.Start(curator.Options{ZooKeeper: stack.ZooKeeper.ConnectString()}); err != nil {
		return err
	}
	defer java.Close()
	if plain, err = connect(); err != nil {
		return err
	}
	defer plain.Close()
	if m.Run() != 0 {
		log.Printf("log of the operator:\n%s", stack.Operator.LogTail())
	}
	return nil
}

type silent struct{}

func (silent) Printf(string, ...any) {}

func connect() (*zk.Conn, error) {
	conn, _, err := zk.Connect([]string{stack.ZooKeeper.ConnectString()}, 30*time.Second, zk.WithLogger(silent{}))
	return conn, err
}

// place is a lock's name and path, which no other test uses.
type place struct{ name, path string }

var places atomic.Int32

func newPlace(t *testing.T) place {
	words := regexp.MustCompile(`[^a-z]+`).ReplaceAllString(strings.ToLower(t.Name()), "-")
	name := fmt.Sprintf("%.50s%d", words, places.Add(1))
	return place{name, "/curator/" + name + "/lock"}
}

// open declares a lock on the path that any client may contend for.
func (p place) open(t *testing.T, spec v1alpha1.DistributedLockSpec) place {
	t.Helper()
	spec.Path, spec.Access = p.path, v1alpha1.AccessOpen
	stack.MustDeclare(t, p.name, spec)
	return p
}

func (p place) awaitStatus(t *testing.T, check func(v1alpha1.DistributedLockStatus) error) {
	t.Helper()
	testbed.Eventually(t, func() error {
		var lock v1alpha1.DistributedLock
		if err := stack.Client.Get(t.Context(), client.ObjectKey{Namespace: "default", Name: p.name}, &lock); err != nil {
			return err
		}
		return check(lock.Status)
	})
}

// awaitQueue waits for what a sidecar reports, which is quicker than status.
func (p place) awaitQueue(t *testing.T, held, waiting int) {
	t.Helper()
	testbed.Eventually(t, func() error {
		got := podA.Call(t.Context(), "GET", "/v1/locks/"+p.name, "")
		if want := fmt.Sprintf(`"held":%d,"waiting":%d,`, held, waiting); !strings.Contains(got.Body, want) {
			return fmt.Errorf("got %v, want %s", got, want)
		}
		return nil
	})
}

func awaitGone(t *testing.T, path string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		children, _, err := plain.Children(path)
		if !errors.Is(err, zk.ErrNoNode) {
			return errors.Join(fmt.Errorf("%s is still there, with %q", path, children), err)
		}
		return nil
	})
}
