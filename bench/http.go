package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"strconv"
	"strings"

	"github.com/zklease/zklease/test/testbed"
)

// connection is one caller's kept-alive HTTP/1.1 connection to its sidecar. The load shares the
// machine with the servers, and net/http's client would take as much of it as the sidecar does.
type connection struct {
	net.Conn
	replies *bufio.Reader
	request []byte
	// lease is the id of the last grant.
	lease string
}

func dial(sidecar *testbed.Sidecar) (*connection, error) {
	conn, err := net.Dial("tcp", strings.TrimPrefix(sidecar.URL, "http://"))
	if err != nil {
		return nil, err
	}
	return &connection{Conn: conn, replies: bufio.NewReader(conn)}, nil
}

// take posts to a route that grants a lease, and returns the token if there is just one.
func (c *connection) take(path, body string) (token int64, err error) {
	c.lease, token, err = c.post(path, body, http.StatusOK)
	return token, err
}

func (c *connection) release() error {
	_, _, err := c.post("/v1/leases/"+c.lease+"/release", "", http.StatusNoContent)
	return err
}

func acquirePath(lock string) string { return "/v1/locks/" + lock + "/acquire" }

func (c *connection) post(path, body string, want int) (answer string, token int64, err error) {
	c.request = fmt.Appendf(c.request[:0], "POST %s HTTP/1.1\r\nHost: localhost\r\nAccept: text/plain\r\nContent-Length: %d\r\n\r\n%s", path, len(body), body)
	if _, err := c.Write(c.request); err != nil {
		return "", 0, err
	}
	var status, length int
	for {
		line, err := c.replies.ReadSlice('\n')
		if err != nil {
			return "", 0, err
		}
		name, value, found := bytes.Cut(bytes.TrimSpace(line), []byte(" "))
		if !found {
			break
		}
		// What does not parse stays zero.
		switch string(name) {
		case "HTTP/1.1":
			status, _ = strconv.Atoi(string(value[:3]))
		case "Content-Length:":
			length, _ = strconv.Atoi(string(value))
		case "Zklease-Token:":
			token, _ = strconv.ParseInt(string(value), 10, 64)
		}
	}
	text := make([]byte, length)
	if _, err := io.ReadFull(c.replies, text); err != nil {
		return "", 0, err
	}
	if status != want {
		return "", 0, fmt.Errorf("POST %s: %d %s", path, status, text)
	}
	return string(text), token, nil
}
