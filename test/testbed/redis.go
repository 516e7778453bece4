package testbed

import (
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Redis is a real redis-server on loopback. It keeps nothing on disk, so a restart empties it.
type Redis struct {
	Process
	Addr string

	dir string
}

// RedisOptions configures a Redis.
type RedisOptions struct {
	// Config is further lines of redis.conf, such as "requirepass secret".
	Config []string
	// Sentinel runs it as a sentinel, which Config must then give a primary to monitor.
	Sentinel bool
	// TLS, if set, makes Addr speak only TLS.
	TLS *Certificates
}

// StartRedis starts a server and waits until it listens.
func StartRedis(options RedisOptions) (r *Redis, err error) {
	r = &Redis{}
	if r.Addr, err = FreeAddr(); err != nil {
		return nil, err
	}
	if r.dir, err = os.MkdirTemp("", "zklease-redis-"); err != nil {
		return nil, err
	}
	config := []string{"bind 127.0.0.1", "port " + port(r.Addr), "dir " + r.dir}
	if tls := options.TLS; tls != nil {
		config = append(config, "port 0", "tls-port "+port(r.Addr),
			"tls-cert-file "+tls.serverFile, "tls-key-file "+tls.serverFile, "tls-auth-clients no")
	}
	file := filepath.Join(r.dir, "redis.conf")
	r.Command, r.Log = []string{"redis-server", file, "--save", ""}, filepath.Join(r.dir, "log")
	if options.Sentinel {
		r.Command = []string{"redis-server", file, "--sentinel"}
	}
	r.Ready = func() error {
		conn, err := net.Dial("tcp", r.Addr)
		if err != nil {
			return err
		}
		return conn.Close()
	}
	if err = os.WriteFile(file, []byte(strings.Join(append(config, options.Config...), "\n")+"\n"), 0o600); err == nil {
		err = r.Start()
	}
	if err != nil {
		return nil, errors.Join(fmt.Errorf("starting Redis: %w", err), r.Close())
	}
	return r, nil
}

// NewRedis is StartRedis for the length of a test.
func NewRedis(t testing.TB, options RedisOptions) *Redis {
	t.Helper()
	r, err := StartRedis(options)
	Must(t, err)
	t.Cleanup(func() { Must(t, r.Close()) })
	return r
}

// Close kills the server and deletes its files.
func (r *Redis) Close() error {
	r.Kill()
	return os.RemoveAll(r.dir)
}
