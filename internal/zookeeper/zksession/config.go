// Package zksession is one ZooKeeper session that tells the truth: it knows how
// long it is certain to live, says when a write's outcome is unknown, and never
// turns into another session unnoticed.
package zksession

import (
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path"
	"strings"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/spf13/pflag"
)

// MaxTimeout is the longest session that a lease is ever counted on, and so the
// longest that the operator must wait for old holders after ZooKeeper loses its data.
const MaxTimeout = time.Minute

// Config says how to reach an ensemble.
type Config struct {
	// Connect is a ZooKeeper connect string, such as "zk-0:2181,zk-1:2181/chroot".
	Connect string
	Timeout time.Duration
	// TickTime is the ensemble's tickTime. A session counts on a longer one if a server shows it.
	TickTime time.Duration

	// Credentials are digest "user:password" pairs. CredentialsFile holds more,
	// one a line, and is read for every new session.
	Credentials     []string
	CredentialsFile string

	// Naming any of the files turns TLS on. They are read at every dial, so they can rotate.
	TLS                                bool
	TLSCAFile, TLSCertFile, TLSKeyFile string

	Log *slog.Logger
	// OnWatch, if set, is told the path of every watch that fires. It must not block.
	OnWatch func(path string)
}

// AddFlags registers the flags that the sidecar and the operator share.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Connect, "zookeeper", "", "ZooKeeper connect string: host:port[,host:port...][/chroot]")
	flags.DurationVar(&c.Timeout, "session-timeout", 15*time.Second, "how long ZooKeeper keeps the session of a client that has gone silent")
	flags.DurationVar(&c.TickTime, "tick-time", 2*time.Second, "the ensemble's tickTime; if a server shows a longer one, that counts")
	flags.StringVar(&c.CredentialsFile, "credentials-file", "", "file of ZooKeeper digest credentials, one user:password a line")
	flags.BoolVar(&c.TLS, "tls", false, "connect to ZooKeeper over TLS")
	flags.StringVar(&c.TLSCAFile, "tls-ca-file", "", "PEM file of the authorities that sign ZooKeeper's certificates; implies --tls")
	flags.StringVar(&c.TLSCertFile, "tls-cert-file", "", "PEM client certificate, for mutual TLS; implies --tls")
	flags.StringVar(&c.TLSKeyFile, "tls-key-file", "", "PEM key of the client certificate")
}

// Validate reports a setting that could never work.
func (c *Config) Validate() error {
	if _, err := c.Servers(); err != nil {
		return err
	}
	if c.TickTime <= 0 {
		return fmt.Errorf("--tick-time is %v: give the ensemble's tickTime, such as 2s", c.TickTime)
	}
	if c.Timeout > MaxTimeout {
		return fmt.Errorf("--session-timeout is %v: give at most %v", c.Timeout, MaxTimeout)
	}
	if err := checkTimeout(c.Timeout, c.TickTime); err != nil {
		return fmt.Errorf("%w: raise --session-timeout", err)
	}
	if _, err := c.credentials(); err != nil {
		return err
	}
	_, err := c.tlsConfig()
	return err
}

// Chroot is the prefix of every path, or "" if there is none.
func (c *Config) Chroot() string {
	_, chroot, found := strings.Cut(c.Connect, "/")
	if !found {
		return ""
	}
	return strings.TrimSuffix(path.Clean("/"+strings.TrimSpace(chroot)), "/")
}

// Servers lists the connect string's host:port pairs.
func (c *Config) Servers() ([]string, error) {
	hosts, _, _ := strings.Cut(c.Connect, "/")
	servers := strings.Fields(strings.ReplaceAll(hosts, ",", " "))
	if len(servers) == 0 || strings.Contains(c.Connect, "://") {
		return nil, fmt.Errorf("--zookeeper is %q: give a connect string, such as zk-0:2181,zk-1:2181", c.Connect)
	}
	return zk.FormatServers(servers), nil
}

func (c *Config) credentials() ([]string, error) {
	all := append([]string(nil), c.Credentials...)
	if c.CredentialsFile == "" {
		return all, nil
	}
	text, err := os.ReadFile(c.CredentialsFile)
	if err != nil {
		return nil, fmt.Errorf("--credentials-file: %w", err)
	}
	for number, line := range strings.Split(string(text), "\n") {
		line = strings.TrimSpace(line)
		if line == "" {
			continue
		}
		if !strings.Contains(line, ":") {
			return nil, fmt.Errorf("--credentials-file: line %d of %s is not user:password", number+1, c.CredentialsFile)
		}
		all = append(all, line)
	}
	return all, nil
}

// tlsConfig returns nil when TLS is off.
func (c *Config) tlsConfig() (*tls.Config, error) {
	var config *tls.Config
	hasClientCert := c.TLSCertFile != "" || c.TLSKeyFile != ""
	if c.TLS || c.TLSCAFile != "" || hasClientCert {
		config = &tls.Config{MinVersion: tls.VersionTLS12}
	}
	if c.TLSCAFile != "" {
		authorities, err := os.ReadFile(c.TLSCAFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-ca-file: %w", err)
		}
		config.RootCAs = x509.NewCertPool()
		if !config.RootCAs.AppendCertsFromPEM(authorities) {
			return nil, errors.New("--tls-ca-file holds no PEM certificate")
		}
	}
	if hasClientCert {
		certificate, err := tls.LoadX509KeyPair(c.TLSCertFile, c.TLSKeyFile)
		if err != nil {
			return nil, fmt.Errorf("--tls-cert-file and --tls-key-file: %w", err)
		}
		config.Certificates = []tls.Certificate{certificate}
	}
	return config, nil
}
