package testbed

import (
	"fmt"
	"io"
	"net"
	"regexp"
	"strconv"
	"time"
)

// Server is one member of an ensemble. Its Start returns once it serves, which takes a quorum.
type Server struct {
	Process
	// Addr is its plain client address, and SecureAddr its TLS one, or empty without TLS.
	Addr, SecureAddr string
	// DataDir holds its snapshots and transaction logs.
	DataDir string

	id                       int
	quorumAddr, electionAddr string
}

// ServerStatus is what a serving server says of itself.
type ServerStatus struct {
	// Mode is "leader", "follower" or "standalone".
	Mode string
	// Zxid names the last write that it has applied.
	Zxid int64
}

var statusPattern = regexp.MustCompile(`Zxid: 0x([0-9a-f]+)\nMode: (\w+)`)

// Status asks the server for its status, and fails if it does not serve clients.
func (s *Server) Status() (ServerStatus, error) {
	answer, err := s.Ask("srvr")
	if err != nil {
		return ServerStatus{}, err
	}
	match := statusPattern.FindStringSubmatch(answer)
	if match == nil {
		return ServerStatus{}, fmt.Errorf("server %d says %q", s.id, answer)
	}
	zxid, err := strconv.ParseInt(match[1], 16, 64)
	return ServerStatus{Mode: match[2], Zxid: zxid}, err
}

// serves waits for the TLS port too, which a standalone server opens after it has begun to serve.
func (s *Server) serves() error {
	if _, err := s.Status(); err != nil || s.SecureAddr == "" {
		return err
	}
	conn, err := net.Dial("tcp", s.SecureAddr)
	if err != nil {
		return err
	}
	return conn.Close()
}

// Metric returns one whole number from the mntr command, such as "zk_watch_count",
// "zk_ephemerals_count" or "zk_znode_count".
func (s *Server) Metric(name string) (int64, error) {
	answer, err := s.Ask("mntr")
	if err != nil {
		return 0, err
	}
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(name) + `\t(\d+)`).FindStringSubmatch(answer)
	if match == nil {
		return 0, fmt.Errorf("server %d reports no %s", s.id, name)
	}
	return strconv.ParseInt(match[1], 10, 64)
}

// Ask sends a four-letter command, such as "dump" or "cons", and returns the answer.
func (s *Server) Ask(command string) (string, error) {
	conn, err := net.Dial("tcp", s.Addr)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(3 * time.Second)); err != nil {
		return "", err
	}
	if _, err := io.WriteString(conn, command); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}
