package testbed

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"sync"
	"syscall"
)

// Ports lie below the range that kernels give to outgoing connections, so that none is taken
// while its server restarts. All have five digits.
const firstPort, lastPort = 10000, 29999

var reserved struct {
	sync.Mutex
	sockets []net.PacketConn
}

// FreeAddr returns a loopback host:port that stays this process's until it exits. It holds the
// UDP port of the same number, which tells other test processes to keep off.
func FreeAddr() (string, error) {
	for range 1000 {
		addr := fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(lastPort-firstPort+1))
		reservation, err := net.ListenPacket("udp", addr)
		if err != nil {
			continue
		}
		if CheckFree(addr) != nil {
			_ = reservation.Close()
			continue
		}
		reserved.Lock()
		reserved.sockets = append(reserved.sockets, reservation)
		reserved.Unlock()
		return addr, nil
	}
	return "", errors.New("no free port on loopback")
}

// CheckFree says why nothing could listen on addr, if so.
func CheckFree(addr string) error {
	// A process forked meanwhile would keep the probe's socket open until it execs.
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	probe, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	return probe.Close()
}

func fillAddrs(addrs ...*string) (err error) {
	for _, addr := range addrs {
		if *addr, err = FreeAddr(); err != nil {
			return err
		}
	}
	return nil
}
