package testbed_test

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/zklease/zklease/test/testbed"
)

// connect returns both ends of a connection through a new proxy.
func connect(t *testing.T) (proxy *testbed.Proxy, client, server net.Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	defer listener.Close()
	proxy = testbed.NewProxy(t, listener.Addr().String())
	client, err = net.Dial("tcp", proxy.Addr())
	testbed.Must(t, err)
	server, err = listener.Accept()
	testbed.Must(t, err)
	t.Cleanup(func() { _, _ = client.Close(), server.Close() })
	return proxy, client, server
}

func send(t *testing.T, conn net.Conn, text string) {
	t.Helper()
	_, err := io.WriteString(conn, text)
	testbed.Must(t, err)
}

func read(conn net.Conn, within time.Duration) (string, error) {
	_ = conn.SetReadDeadline(time.Now().Add(within))
	buffer := make([]byte, 64)
	n, err := conn.Read(buffer)
	return string(buffer[:n]), err
}

func wantText(t *testing.T, conn net.Conn, want string) {
	t.Helper()
	if got, err := read(conn, testbed.Patience); got != want {
		t.Fatalf("read %q, %v; want %q", got, err, want)
	}
}

func wantSilence(t *testing.T, conn net.Conn) {
	t.Helper()
	if got, err := read(conn, 100*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %q, %v; want silence", got, err)
	}
}

func wantBroken(t *testing.T, conn net.Conn) {
	t.Helper()
	if got, err := read(conn, testbed.Patience); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("read %q, %v; want a broken connection", got, err)
	}
}

func TestDropHidesEvenACloseUntilHealed(t *testing.T) {
	proxy, client, server := connect(t)
	proxy.Drop()
	send(t, client, "late")
	testbed.Must(t, client.Close())
	wantSilence(t, server)
	proxy.Heal()
	wantText(t, server, "late")
	wantBroken(t, server)
}

func TestStallHoldsOneDirection(t *testing.T) {
	proxy, client, server := connect(t)
	proxy.Stall(testbed.ToClient)
	send(t, server, "reply")
	send(t, client, "request")
	wantText(t, server, "request")
	wantSilence(t, client)
}

func TestResetBreaksBothEnds(t *testing.T) {
	proxy, client, server := connect(t)
	proxy.Reset()
	wantBroken(t, client)
	wantBroken(t, server)
}

func TestLoseReplyDeliversOnlyTheRequest(t *testing.T) {
	proxy, client, server := connect(t)
	lost := proxy.LoseReply("create")
	send(t, client, "ping")
	wantText(t, server, "ping")
	send(t, server, "pong")
	wantText(t, client, "pong")

	send(t, client, "create")
	wantText(t, server, "create")
	send(t, server, "created")
	wantBroken(t, client)
	<-lost
}
