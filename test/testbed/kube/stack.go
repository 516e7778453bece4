package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"testing"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/internal/zookeeper/zkformat"
	"github.com/zklease/zklease/test/testbed"
)

// OperatorNamespace is where the operator keeps its state.
const OperatorNamespace = "zklease-system"

// StackOptions configures a Stack.
type StackOptions struct {
	ZooKeeper testbed.ZooKeeperOptions
	// OperatorArgs returns further flags, which override the usual ones.
	OperatorArgs func(*testbed.ZooKeeper) []string
	// Bin holds zklease and zklease-operator, which are built unless it is set.
	Bin string
	// CRDs is a directory to install in place of config/crd.
	CRDs string
}

// Stack is zklease as real processes: ZooKeeper, an API server, and an operator that owns the
// ensemble. The operator holds no election, so that it is back at once after a restart.
type Stack struct {
	*APIServer
	ZooKeeper *testbed.ZooKeeper
	Operator  *testbed.Process
	// Key is the operator's master key, from which package zktree derives all credentials.
	Key []byte

	sidecarProgram string
}

// StartStack starts a stack with no sidecar yet.
func StartStack(options StackOptions) (*Stack, error) {
	s := &Stack{}
	if err := s.start(options); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

// NewStack is StartStack for the length of a test. It shows the operator's log if the test fails.
func NewStack(t testing.TB, options StackOptions) *Stack {
	t.Helper()
	s, err := StartStack(options)
	testbed.Must(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log of the operator:\n%s", s.Operator.LogTail())
		}
		testbed.Must(t, s.Close())
	})
	return s
}

func (s *Stack) start(options StackOptions) error {
	program := func(name string) (string, error) {
		if options.Bin != "" {
			return filepath.Join(options.Bin, name), nil
		}
		return testbed.Build(name)
	}
	operator, err := program("zklease-operator")
	if err != nil {
		return err
	}
	if s.sidecarProgram, err = program("zklease"); err != nil {
		return err
	}

	var servers errgroup.Group
	servers.Go(func() (err error) { s.ZooKeeper, err = testbed.StartZooKeeper(options.ZooKeeper); return err })
	servers.Go(func() (err error) { s.APIServer, err = startAPIServer(options.CRDs); return err })
	if err := servers.Wait(); err != nil {
		return err
	}
	if err := s.EnsureNamespace(context.Background(), OperatorNamespace); err != nil {
		return err
	}
	s.Operator = &testbed.Process{
		Command: []string{
			operator, "--kubeconfig", s.Kubeconfig, "--namespace", OperatorNamespace, "--leader-elect=false", "--own-ensemble",
			"--zookeeper", s.ZooKeeper.ConnectString(), "--tick-time", s.ZooKeeper.Tick.String(),
		},
		Log: filepath.Join(s.dir, "operator.log"),
	}
	if options.OperatorArgs != nil {
		s.Operator.Command = append(s.Operator.Command, options.OperatorArgs(s.ZooKeeper)...)
	}
	s.Operator.Ready = func() (err error) { s.Key, err = s.readKey(); return err }
	err = s.Operator.Start()
	s.Operator.Ready = nil
	return err
}

func (s *Stack) readKey() ([]byte, error) {
	var state corev1.Secret
	err := s.Client.Get(context.Background(), client.ObjectKey{Namespace: OperatorNamespace, Name: "zklease-state"}, &state)
	return state.Data["key"], err
}

// SidecarOptions fills in what the given options leave out for a sidecar of this stack.
func (s *Stack) SidecarOptions(o testbed.SidecarOptions) testbed.SidecarOptions {
	o.Program = cmp.Or(o.Program, s.sidecarProgram)
	o.ZooKeeper = cmp.Or(o.ZooKeeper, s.ZooKeeper.ConnectString())
	o.Tick = cmp.Or(o.Tick, s.ZooKeeper.Tick)
	o.Namespace = cmp.Or(o.Namespace, metav1.NamespaceDefault)
	o.Credentials = cmp.Or(o.Credentials, zkformat.NamespaceCredentials(s.Key, o.Namespace))
	return o
}

// NewSidecar starts a sidecar of this stack for the length of a test.
func (s *Stack) NewSidecar(t testing.TB, options testbed.SidecarOptions) *testbed.Sidecar {
	t.Helper()
	return testbed.NewSidecar(t, s.SidecarOptions(options))
}

// Close stops the stack. It fails if the operator has panicked or had a data race.
func (s *Stack) Close() (err error) {
	if s.Operator != nil {
		s.Operator.Kill()
		err = s.Operator.Crashes()
	}
	if s.APIServer != nil {
		s.APIServer.Close()
	}
	if s.ZooKeeper != nil {
		s.ZooKeeper.Close()
	}
	return err
}

// Declare creates a lock, and its namespace if need be, and returns it once it is Ready.
func (a *APIServer) Declare(ctx context.Context, namespace, name string, spec v1alpha1.DistributedLockSpec) (*v1alpha1.DistributedLock, error) {
	if err := a.EnsureNamespace(ctx, namespace); err != nil {
		return nil, err
	}
	lock := &v1alpha1.DistributedLock{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Spec: spec}
	if err := a.Client.Create(ctx, lock); err != nil {
		return nil, err
	}
	return lock, a.AwaitReady(ctx, lock)
}

// MustDeclare is Declare in the namespace "default", for a test.
func (a *APIServer) MustDeclare(t testing.TB, name string, spec v1alpha1.DistributedLockSpec) *v1alpha1.DistributedLock {
	t.Helper()
	lock, err := a.Declare(t.Context(), metav1.NamespaceDefault, name, spec)
	testbed.Must(t, err)
	return lock
}

// AwaitReady reads a lock into the given object until its latest spec is Ready.
func (a *APIServer) AwaitReady(ctx context.Context, lock *v1alpha1.DistributedLock) error {
	return testbed.Poll(func() error {
		if err := a.Client.Get(ctx, client.ObjectKeyFromObject(lock), lock); err != nil {
			return err
		}
		if lock.Status.ObservedGeneration != lock.Generation || !meta.IsStatusConditionTrue(lock.Status.Conditions, v1alpha1.ConditionReady) {
			return fmt.Errorf("lock %s is not Ready: %+v", lock.Name, lock.Status.Conditions)
		}
		return nil
	})
}
