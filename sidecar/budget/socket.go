package budget

import (
	"errors"
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// kernelBuffer is about as much as the kernel keeps for a connection, each way. That counts
// against the container's limit too, and by default grows to megabytes when no one reads.
const kernelBuffer = 4 << 10

// limitKernelBuffers sets a listener's options, which its connections inherit.
func limitKernelBuffers(_, _ string, raw syscall.RawConn) (err error) {
	controlErr := raw.Control(func(fd uintptr) {
		err = errors.Join(
			unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUF, kernelBuffer),
			unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_NOTSENT_LOWAT, 1))
	})
	return errors.Join(controlErr, err)
}

// socket is a connection whose writes wait for a peer that has stopped reading.
type socket struct {
	*net.TCPConn
	// unchecked counts the bytes written since all were known to be sent.
	unchecked int
}

// Write asks the kernel first, because it goes on adding to a packet of up to 64 KiB whatever its limits are.
func (s *socket) Write(p []byte) (int, error) {
	if s.unchecked += len(p); s.unchecked > kernelBuffer {
		s.unchecked = len(p)
		if err := s.awaitSent(); err != nil {
			return 0, err
		}
	}
	return s.TCPConn.Write(p)
}

func (s *socket) awaitSent() error {
	raw, err := s.SyscallConn()
	if err != nil {
		return err
	}
	return raw.Write(func(fd uintptr) (done bool) { return isReady(fd, unix.POLLOUT) })
}

// hasInput reports whether a read would return at once.
func (s *socket) hasInput() (found bool) {
	if raw, err := s.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { found = isReady(fd, unix.POLLIN) }) // A closed socket has none.
	}
	return found
}

// isReady leaves an error for the read or the write to find.
func isReady(fd uintptr, event int16) bool {
	ready, err := unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: event}}, 0)
	return ready > 0 || err != nil
}
