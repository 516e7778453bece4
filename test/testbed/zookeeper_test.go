package testbed_test

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"io"
	"os"
	"strings"
	"testing"

	"github.com/zklease/zklease/test/testbed"
)

func TestIsolatedLeaderIsReplacedAndRejoins(t *testing.T) {
	t.Parallel()
	z := testbed.NewZooKeeper(t, testbed.ZooKeeperOptions{Nodes: 3, Partitionable: true})
	deposed, err := z.Leader()
	testbed.Must(t, err)

	z.Isolate(deposed)
	testbed.Eventually(t, func() error {
		if leader, err := z.Leader(); err != nil || leader == deposed {
			return errors.New("no new leader")
		}
		if _, err := deposed.Status(); err == nil {
			return errors.New("the isolated server still serves")
		}
		return nil
	})

	z.Heal()
	testbed.Eventually(t, deposed.Ready)
}

func TestMutualTLSAdmitsOnlyCertifiedClients(t *testing.T) {
	t.Parallel()
	z := testbed.NewZooKeeper(t, testbed.ZooKeeperOptions{MutualTLS: true})
	ca, err := os.ReadFile(z.Certificates.CAFile)
	testbed.Must(t, err)
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	client, err := tls.LoadX509KeyPair(z.Certificates.CertFile, z.Certificates.KeyFile)
	testbed.Must(t, err)

	ask := func(certificates ...tls.Certificate) string {
		conn, err := tls.Dial("tcp", z.Servers[0].SecureAddr, &tls.Config{RootCAs: roots, Certificates: certificates})
		if err != nil {
			return err.Error()
		}
		defer conn.Close()
		_, _ = io.WriteString(conn, "ruok")
		answer, _ := io.ReadAll(conn)
		return string(answer)
	}
	if answer := ask(client); answer != "imok" {
		t.Errorf("with a certificate: %q\n%s", answer, z.Servers[0].LogTail())
	}
	if answer := ask(); answer == "imok" {
		t.Error("a client without a certificate was served")
	}
}

func TestMissingToolSaysWhatToRun(t *testing.T) {
	t.Setenv("XDG_CACHE_HOME", t.TempDir())
	_, err := testbed.StartZooKeeper(testbed.ZooKeeperOptions{})
	if err == nil || !strings.Contains(err.Error(), "run make tools") {
		t.Fatalf("got %v", err)
	}
}
