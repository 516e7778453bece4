package zksession

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"strconv"
	"strings"
	"time"
)

// probeTimeout bounds one question to one server.
const probeTimeout = 2 * time.Second

// Ask sends a server a four-letter command, such as "srvr" or "conf", and returns the named
// values of its answer. There are none if it has no quorum, or does not allow the command.
func (c *Config) Ask(ctx context.Context, server, command string) (map[string]string, error) {
	values := map[string]string{}
	err := c.converse(ctx, server, func(conn net.Conn) error {
		if _, err := io.WriteString(conn, command); err != nil {
			return err
		}
		answer, err := io.ReadAll(io.LimitReader(conn, 64<<10))
		for line := range strings.Lines(string(answer)) {
			if at := strings.IndexAny(line, ":="); at > 0 {
				values[line[:at]] = strings.TrimSpace(line[at+1:])
			}
		}
		if errors.Is(err, os.ErrDeadlineExceeded) {
			return errSilent
		}
		// To hang up, however rudely, is an answer.
		return nil
	})
	return values, err
}

// ServerTick finds out a server's tickTime. Few are allowed to say it, but any that is asked
// for a session of 1 ms grants its shortest, which is two ticks unless minSessionTimeout is set.
func (c *Config) ServerTick(ctx context.Context, server string) (time.Duration, error) {
	conf, err := c.Ask(ctx, server, "conf")
	if millis, _ := strconv.Atoi(conf["tickTime"]); millis > 0 {
		return time.Duration(millis) * time.Millisecond, nil
	}
	// A proxy may take the command for the start of a long message, and wait for the rest.
	if err != nil && !errors.Is(err, errSilent) {
		return 0, err
	}
	var shortest time.Duration
	err = c.converse(ctx, server, func(conn net.Conn) (err error) {
		shortest, err = shortestSession(conn)
		return err
	})
	return shortest / 2, err
}

// shortestSession speaks the protocol itself, because the client cannot live with so short a timeout.
func shortestSession(conn net.Conn) (time.Duration, error) {
	const closeSession = -11
	request := struct {
		Length, Version int32
		Zxid            int64
		Millis          int32
		Session         int64
		PasswordLength  int32
		Password        [16]byte
		ReadOnly        bool
	}{Length: 45, Millis: 1, PasswordLength: 16}
	var answer struct{ Length, Version, Millis int32 }
	if err := binary.Write(conn, binary.BigEndian, request); err != nil {
		return 0, err
	}
	if err := binary.Read(conn, binary.BigEndian, &answer); err != nil {
		return 0, explainHangUp(err)
	}
	if answer.Length > maxGreeting {
		return 0, errNotZooKeeper
	}
	// Unless it is read to the end, the server logs a broken connection. The session would expire anyway.
	_ = binary.Write(conn, binary.BigEndian, []int32{8, 1, closeSession})
	_, _ = io.Copy(io.Discard, conn)
	return time.Duration(answer.Millis) * time.Millisecond, nil
}

func (c *Config) converse(ctx context.Context, server string, talk func(net.Conn) error) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	conn, err := c.connect(ctx, server)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.SetDeadline(time.Now()) })()
	return talk(conn)
}
