package robustness

import (
	"context"
	"encoding/binary"
	"io"
	"log/slog"
	"net"
	"sync"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/internal/store/zkstore"
	"github.com/zklease/zklease/internal/zookeeper/zksession"
	"github.com/zklease/zklease/test/testbed"
)

// names is this process's DNS. A child's cannot be replaced without privileges, so the test below
// runs the sidecar's store in this process.
var names nameServer

func TestStoreStartsAndReconnectsWhenEveryAddressChanges(t *testing.T) {
	t.Parallel()
	z := ensembleWithMutex(t, testbed.ZooKeeperOptions{})
	addr, err := testbed.FreeAddr()
	testbed.Must(t, err)
	_, port, _ := net.SplitHostPort(addr)
	serveAt := func(name string, ip [4]byte) *testbed.Proxy {
		proxy, err := testbed.StartProxyAt(net.JoinHostPort(net.IP(ip[:]).String(), port), z.Servers[0].Addr)
		testbed.Must(t, err)
		t.Cleanup(proxy.Close)
		names.Store(name, ip)
		return proxy
	}
	old := []*testbed.Proxy{serveAt("zk-0.test.", [4]byte{127, 0, 0, 2}), serveAt("zk-1.test.", [4]byte{127, 0, 0, 3})}

	keeper, err := zksession.NewKeeper(zksession.Config{
		Connect: "zk-0.test.:" + port + ",zk-1.test.:" + port + ",never.test.:" + port, Timeout: longSession, TickTime: z.Tick,
	})
	testbed.Must(t, err)
	catalog, queue := zkstore.New(keeper, lock.Pod{Namespace: mutex.Namespace, Name: "pod"}, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithTimeout(t.Context(), testbed.Patience)
	var running sync.WaitGroup
	running.Go(func() { queue.Run(ctx) })
	defer running.Wait()
	defer cancel()
	definition, err := catalog.Definition(ctx, mutex)
	testbed.Must(t, err)
	grant, err := queue.Acquire(ctx, lock.Claim{Lock: definition, Callers: func() *lock.Callers { return &lock.Callers{} }})
	testbed.Must(t, err)

	names.Delete("zk-0.test.")
	serveAt("zk-1.test.", [4]byte{127, 0, 0, 4})
	links(old).each((*testbed.Proxy).Close)

	// A release succeeds only if the same session has reached the new address in time.
	testbed.Must(t, grant.Release(ctx))
}

// nameServer maps fully qualified names to IPv4 addresses, and answers in memory.
type nameServer struct{ sync.Map }

func (s *nameServer) resolver() *net.Resolver {
	return &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		client, server := net.Pipe()
		go func() {
			defer server.Close()
			_ = s.answer(server) // The resolver reports a missing answer.
		}()
		return client, nil
	}}
}

func (s *nameServer) answer(conn net.Conn) error {
	var size uint16
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return err
	}
	packet := make([]byte, size)
	if _, err := io.ReadFull(conn, packet); err != nil {
		return err
	}
	var message dnsmessage.Message
	if err := message.Unpack(packet); err != nil {
		return err
	}
	question := message.Questions[0]
	message.Response, message.Authoritative = true, true
	if ip, known := s.Load(question.Name.String()); !known {
		message.RCode = dnsmessage.RCodeNameError
	} else if question.Type == dnsmessage.TypeA {
		message.Answers = []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: question.Name, Class: question.Class},
			Body:   &dnsmessage.AResource{A: ip.([4]byte)},
		}}
	}
	packet, err := message.Pack()
	if err != nil {
		return err
	}
	_, err = conn.Write(append(binary.BigEndian.AppendUint16(nil, uint16(len(packet))), packet...))
	return err
}
