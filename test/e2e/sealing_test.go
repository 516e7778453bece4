//go:build e2e

package e2e

import (
	"errors"
	"io"
	"log"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/zklease/zklease/api/v1alpha1"
	"github.com/zklease/zklease/test/e2e/cluster"
	"github.com/zklease/zklease/test/testbed"
)

func credentials(t *testing.T, namespace *cluster.Namespace) string {
	t.Helper()
	var secret corev1.Secret
	testbed.Must(t, namespace.Get("zklease-credentials", &secret))
	return strings.TrimSpace(string(secret.Data["credentials"]))
}

// dial opens a session of ZooKeeper's plain client on a pod, with digest credentials unless they are empty.
func dial(t *testing.T, server *cluster.Pod, credentials string) *zk.Conn {
	t.Helper()
	conn, _, err := zk.Connect([]string{server.Forward(2181)}, 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	testbed.Must(t, err)
	t.Cleanup(conn.Close)
	if credentials != "" {
		testbed.Must(t, conn.AddAuth("digest", []byte(credentials)))
	}
	// The server may be a follower that lags.
	_, err = conn.Sync("/")
	testbed.Must(t, err)
	return conn
}

func TestZooKeeperRefusesOtherNamespacesAndStrangers(t *testing.T) {
	t.Parallel()
	owner, neighbour := kube.NewNamespace(t), withLock(t)
	path := owner.Declare("db", v1alpha1.DistributedLockSpec{}).Status.Path
	neighbour.Start(cluster.Labelled("app"))
	api := owner.Start(cluster.Labelled("app")).API()
	lease := api.MustAcquire(t, "db")

	server := kube.In(t, cluster.System).Pod("zklease-zookeeper-0")
	tickets, _, err := dial(t, server, credentials(t, owner)).Children(path)
	if err != nil || len(tickets) != 1 {
		t.Fatalf("the owner sees %v, %v", tickets, err)
	}
	ticket, open := path+"/"+tickets[0], zk.WorldACL(zk.PermAll)

	for who, credentials := range map[string]string{"a neighbour": credentials(t, neighbour), "a stranger": ""} {
		conn := dial(t, server, credentials)
		refused := func(what string, err error) {
			if !errors.Is(err, zk.ErrNoAuth) {
				t.Errorf("%s tried to %s, and got %v", who, what, err)
			}
		}
		_, _, err := conn.Children(path)
		refused("list the queue", err)
		_, _, err = conn.Get(ticket)
		refused("read the ticket", err)
		refused("delete the ticket", conn.Delete(ticket, -1))
		for _, parent := range []string{path, "/", "/zklease", "/zookeeper", "/zookeeper/quota"} {
			_, err = conn.Create(strings.TrimSuffix(parent, "/")+"/lock-", nil, zk.FlagEphemeral|zk.FlagSequence, open)
			refused("create a node in "+parent, err)
			_, err = conn.SetACL(parent, open, -1)
			refused("open "+parent, err)
		}
	}
	api.MustRelease(t, lease.ID)
}

func TestOnlySharingLeadsToAnotherNamespacesLock(t *testing.T) {
	t.Parallel()
	owner, guest := kube.NewNamespace(t), kube.NewNamespace(t)
	path := owner.Declare("db", v1alpha1.DistributedLockSpec{}).Status.Path
	ownerPod := owner.Start(cluster.Labelled("app"))
	guestAPI, ownerAPI := guest.Start(cluster.Labelled("app")).API(), ownerPod.API()
	visit := "namespace=" + owner.Name

	testbed.Must(t, guest.Create(&v1alpha1.DistributedLock{
		ObjectMeta: metav1.ObjectMeta{Name: "alias"}, Spec: v1alpha1.DistributedLockSpec{Path: path},
	}))
	guest.AwaitLock("alias", func(status v1alpha1.DistributedLockStatus) bool {
		return meta.IsStatusConditionFalse(status.Conditions, v1alpha1.ConditionReady)
	})
	mustRefuse(t, guestAPI, http.StatusNotFound, "alias", "wait=0")
	mustRefuse(t, guestAPI, http.StatusNotFound, "db", visit, "wait=0")

	share := func(namespaces string) {
		owner.Kubectl("patch", "dlock", "db", "--type", "merge", "--patch", `{"spec":{"sharedWith":`+namespaces+`}}`)
		owner.AwaitReason("db", v1alpha1.ReasonPublished)
	}
	share(`["` + guest.Name + `"]`)
	lease := guestAPI.MustAcquire(t, "db", visit)
	mustRefuse(t, ownerAPI, http.StatusConflict, "db", "wait=0")
	guestAPI.MustRelease(t, lease.ID)

	share("null")
	mustRefuse(t, guestAPI, http.StatusNotFound, "db", visit, "wait=0")
	ownerAPI.MustAcquire(t, "db")
}

func TestCredentialsAndAPIStayWhereTheyBelong(t *testing.T) {
	t.Parallel()
	namespace, system := withLock(t), kube.In(t, cluster.System)
	app := namespace.Start(cluster.Labelled("app", cluster.Shell("app", takeDB+cluster.Idle))).AwaitReady()
	awaitHolder(namespace, "app")

	_, password, _ := strings.Cut(credentials(t, namespace), ":")
	for where, text := range map[string]string{
		"the resources":       namespace.Kubectl("get", "pods,dlock,events", "--output", "yaml"),
		"the sidecar's log":   app.Log(sidecar),
		"the system's logs":   system.Kubectl("logs", "--selector", "app.kubernetes.io/component in (operator,zookeeper)", "--tail", "-1"),
		"the app's container": app.Exec("app", "env; find /etc /zklease /var -type f -size -64k -exec cat {} + || true"),
	} {
		if text == "" || strings.Contains(text, password) {
			t.Errorf("the password is in %s, or that is empty", where)
		}
	}

	app.Exec("app", "wget -qO- $ZKLEASE_URL/v1/locks")
	for call, want := range map[string]string{
		app.Object().Status.PodIP + ":7070/v1/locks":                   "Connection refused",
		"--header 'Host: example.com' $ZKLEASE_URL/v1/locks":           "HTTP/1.1 4",
		"--header 'Origin: https://example.com' $ZKLEASE_URL/v1/locks": "HTTP/1.1 4",
	} {
		if _, err := app.Try("app", "wget -qO- "+call); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("wget %s: got %v, want %q", call, err, want)
		}
	}
}

func TestBundledZooKeeperHasNoSideDoors(t *testing.T) {
	t.Parallel()
	server := kube.In(t, cluster.System).Pod("zklease-zookeeper-0")
	send := func(port, text string) (string, error) {
		return server.Try("zookeeper", `bash -c 'exec 3<>/dev/tcp/127.0.0.1/`+port+` && printf "`+text+`" >&3 && timeout 20 cat <&3'`)
	}

	if answer, _ := send("2181", "dump"); !strings.Contains(answer, "not in the whitelist") {
		t.Errorf("dump, which lists every ticket, answers %q", answer)
	}
	if _, err := send("8080", ""); err == nil || !strings.Contains(err.Error(), "refused") {
		t.Errorf("the admin server's port: %v", err)
	}

	// A server with the id 9 and no password asks to join the election.
	_, _ = send("3888", strings.Repeat(`\\x00`, 7)+`\\x09`+strings.Repeat(`\\x00`, 8))
	server.AwaitLog("zookeeper", "authentication is required")
}
