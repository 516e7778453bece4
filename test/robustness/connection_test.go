package robustness

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

var mutex = lock.Ref{Namespace: "default", Name: "mutex"}

// ensembleWithMutex publishes one mutex as the operator would, which spares a test the API server.
func ensembleWithMutex(t *testing.T, options testbed.ZooKeeperOptions) *testbed.ZooKeeper {
	t.Helper()
	z := testbed.NewZooKeeper(t, options)
	z.Publish(t, lock.Definition{Ref: mutex, Type: lock.Mutex})
	return z
}

func TestIdleSidecarMakesNoWrites(t *testing.T) {
	t.Parallel()
	z := ensembleWithMutex(t, testbed.ZooKeeperOptions{})
	server := z.Servers[0]
	sidecar := testbed.NewSidecar(t, testbed.SidecarOptions{ZooKeeper: z.ConnectString(), Tick: z.Tick, SessionTimeout: longSession})
	sidecar.MustRelease(t, sidecar.MustAcquire(t, mutex.Name).ID)

	// A heartbeat may be under way at the release, so the count starts after the next two.
	awaitPackets(t, server, 2)
	before, err := server.Status()
	testbed.Must(t, err)
	awaitPackets(t, server, 10)
	after, err := server.Status()
	testbed.Must(t, err)
	if writes := after.Zxid - before.Zxid; writes != 0 {
		t.Errorf("%d writes in ten heartbeats", writes)
	}
}

// awaitPackets waits until the server's only session has sent that many more.
func awaitPackets(t *testing.T, server *testbed.Server, count int) {
	t.Helper()
	first := -1
	testbed.Eventually(t, func() error {
		connections, err := server.Ask("cons")
		for line := range strings.Lines(connections) {
			_, counter, _ := strings.Cut(line, "recved=")
			var received int
			if _, err := fmt.Sscanf(counter, "%d", &received); err == nil && strings.Contains(line, "sid=") {
				if first < 0 {
					first = received
				}
				if received >= first+count {
					return nil
				}
			}
		}
		return errors.Join(err, fmt.Errorf("too few packets: %s", connections))
	})
}

func TestClampedSessionTimeoutIsLoggedAndObeyed(t *testing.T) {
	t.Parallel()
	z := ensembleWithMutex(t, testbed.ZooKeeperOptions{MaxSession: 20 * time.Second})
	sidecar := testbed.NewSidecar(t, testbed.SidecarOptions{ZooKeeper: z.ConnectString(), Tick: z.Tick, SessionTimeout: longSession})
	if grant := sidecar.MustAcquire(t, mutex.Name); grant.ValidForMs > 20_000 {
		t.Errorf("promised more than the session lasts: %v", grant)
	}
	if log := sidecar.Output(); !strings.Contains(log, "changed the session timeout") {
		t.Errorf("the log does not mention it:\n%s", log)
	}
}

func TestSidecarCountsOnALongerTickThanItWasTold(t *testing.T) {
	t.Parallel()
	// Told 200 ms, it would have promised up to 14.8 s of its 15.
	z := ensembleWithMutex(t, testbed.ZooKeeperOptions{Tick: 4 * time.Second, Settings: []string{"4lw.commands.whitelist=srvr"}})
	understated := testbed.SidecarOptions{ZooKeeper: z.ConnectString(), Tick: 200 * time.Millisecond}
	sidecar := testbed.NewSidecar(t, understated)
	held := sidecar.MustAcquire(t, mutex.Name)
	// Heartbeats are 3 s apart, and a lease is valid from the last but two.
	testbed.Eventually(t, func() error {
		if reply := sidecar.Look(t.Context(), held.ID); reply.Status != http.StatusOK || reply.ValidForMs > 9000 {
			return fmt.Errorf("got %v, want less promised", reply)
		}
		return nil
	})
	if log := sidecar.Output(); !strings.Contains(log, `"found":4000000000`) {
		t.Errorf("the log does not give the tick:\n%s", log)
	}

	understated.SessionTimeout = 8 * time.Second
	wantUnavailable(t, testbed.NewSidecar(t, understated).API, mutex.Name, "tick is 4s")
}

func TestServerThatShowsItsTickIsNotJudgedByItsShortestSession(t *testing.T) {
	t.Parallel()
	z := ensembleWithMutex(t, testbed.ZooKeeperOptions{MinSession: 30 * time.Second})
	testbed.NewSidecar(t, testbed.SidecarOptions{ZooKeeper: z.ConnectString(), Tick: z.Tick}).MustAcquire(t, mutex.Name)
}

// wantUnavailable waits for a 503 that gives the cause, and fails at any other status.
func wantUnavailable(t *testing.T, api testbed.API, lock, cause string) {
	t.Helper()
	testbed.Eventually(t, func() error {
		reply := api.Acquire(t.Context(), lock, "wait=0")
		testbed.Must(t, reply.Want(http.StatusServiceUnavailable))
		if !strings.Contains(reply.Body, cause) {
			return fmt.Errorf("got %v, want the cause %q", reply, cause)
		}
		return nil
	})
}

func TestTLSVerifiesTheServer(t *testing.T) {
	t.Parallel()
	z := ensembleWithMutex(t, testbed.ZooKeeperOptions{TLS: true})
	trusting := func(ca string) *testbed.Sidecar {
		return testbed.NewSidecar(t, testbed.SidecarOptions{
			ZooKeeper: z.Servers[0].SecureAddr, Tick: z.Tick, SessionTimeout: longSession, Args: []string{"--tls-ca-file", ca},
		})
	}
	trusting(z.Certificates.CAFile).MustAcquire(t, mutex.Name)

	strangers, err := testbed.WriteCertificates(t.TempDir())
	testbed.Must(t, err)
	wantUnavailable(t, trusting(strangers.CAFile).API, mutex.Name, "certificate")
}

func TestOperatorAndSidecarWorkOverMutualTLSInAChroot(t *testing.T) {
	t.Parallel()
	const chroot = "/team"
	args := func(z *testbed.ZooKeeper) []string {
		return []string{
			"--zookeeper", z.Servers[0].SecureAddr + chroot, "--tls-ca-file", z.Certificates.CAFile,
			"--tls-cert-file", z.Certificates.CertFile, "--tls-key-file", z.Certificates.KeyFile,
		}
	}
	stack := kube.NewStack(t, kube.StackOptions{ZooKeeper: testbed.ZooKeeperOptions{MutualTLS: true}, OperatorArgs: args})
	declared := declare(t, stack, spec{})
	sidecar := stack.NewSidecar(t, testbed.SidecarOptions{SessionTimeout: longSession, Args: args(stack.ZooKeeper)})
	sidecar.MustAcquire(t, declared.Name)

	// Status gives the path as a client without a chroot sees it.
	if !strings.HasPrefix(declared.Status.Path, chroot+"/") {
		t.Errorf("the path %s is outside the chroot", declared.Status.Path)
	}
	awaitNodes(t, asOperator(t, stack), declared, 1)

	uncertified := stack.NewSidecar(t, testbed.SidecarOptions{Args: args(stack.ZooKeeper)[:4]})
	wantUnavailable(t, uncertified.API, declared.Name, "tls")
}
