package redisstore

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strconv"
	"strings"

	"github.com/spf13/pflag"

	"github.com/zklease/zklease/internal/lock"
)

// maxAuthorities bounds what is copied into the definition of every lock.
const maxAuthorities = 16 << 10

// Config is the operator's flags for Redis. Sidecars have none: a lock's definition tells them.
type Config struct {
	Addresses, Primary, Username               string
	Database                                   uint16
	TLS                                        bool
	PasswordFile, SentinelPasswordFile, CAFile string
}

// AddFlags registers a flag for each setting.
func (c *Config) AddFlags(flags *pflag.FlagSet) {
	flags.StringVar(&c.Addresses, "redis", "", "host:port of the Redis for locks with backend Redis, or those of its sentinels")
	flags.StringVar(&c.Primary, "redis-primary", "", "the name by which the sentinels know the primary")
	flags.Uint16Var(&c.Database, "redis-database", 0, "number of the Redis database")
	flags.StringVar(&c.Username, "redis-username", "", "Redis ACL user")
	flags.StringVar(&c.PasswordFile, "redis-password-file", "", "file of the Redis password")
	flags.StringVar(&c.SentinelPasswordFile, "redis-sentinel-password-file", "", "file of the sentinels' password")
	flags.BoolVar(&c.TLS, "redis-tls", false, "connect to Redis over TLS")
	flags.StringVar(&c.CAFile, "redis-tls-ca-file", "", "PEM file of the authorities that sign Redis's certificate; implies --redis-tls")
}

// Server reads the files as they are now, so that they can rotate. It returns nil if no Redis is configured.
func (c *Config) Server() (*lock.Redis, error) {
	if *c == (Config{}) {
		return nil, nil
	}
	server := &lock.Redis{
		Primary: strings.TrimSpace(c.Primary), Database: int(c.Database), Username: strings.TrimSpace(c.Username), TLS: c.TLS || c.CAFile != "",
	}
	var errs [4]error
	server.Addresses, errs[0] = tidyAddresses(c.Addresses, server.Primary != "")
	server.Password, errs[1] = readFile("--redis-password-file", c.PasswordFile)
	server.SentinelPassword, errs[2] = readFile("--redis-sentinel-password-file", c.SentinelPasswordFile)
	server.Authorities, errs[3] = readFile("--redis-tls-ca-file", c.CAFile)
	switch err := errors.Join(errs[:]...); {
	case err != nil:
		return nil, err
	case server.Username != "" && server.Password == "":
		return nil, errors.New("--redis-username needs a password: give --redis-password-file")
	case len(server.Authorities) > maxAuthorities:
		return nil, fmt.Errorf("--redis-tls-ca-file is over %d KiB: give only the authority that signs Redis's certificate", maxAuthorities>>10)
	case c.CAFile != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(server.Authorities)):
		return nil, errors.New("--redis-tls-ca-file holds no PEM certificate")
	}
	return server, nil
}

func tidyAddresses(text string, sentinels bool) (string, error) {
	addresses := strings.Fields(strings.ReplaceAll(text, ",", " "))
	switch {
	case len(addresses) == 0:
		return "", errors.New("--redis is empty, though other --redis flags are set: give the server's host:port")
	case strings.ContainsAny(text, "/@"):
		// It may hold a password, so it is not repeated.
		return "", errors.New("--redis is a URL: give host:port alone, and the rest with --redis-username, --redis-password-file, --redis-database and --redis-tls")
	case len(addresses) > 1 && !sentinels:
		return "", errors.New("--redis lists several addresses: give one, or name the sentinels' primary with --redis-primary. Redis Cluster is not supported")
	}
	for i, address := range addresses {
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			host, port = strings.Trim(address, "[]"), "6379"
			if sentinels {
				port = "26379"
			}
		}
		if _, err := strconv.ParseUint(port, 10, 16); err != nil || host == "" {
			return "", fmt.Errorf("--redis has %q: give a host and a port, such as redis.cache.svc:6379", address)
		}
		addresses[i] = net.JoinHostPort(host, port)
	}
	return strings.Join(addresses, ","), nil
}

// readFile drops the line break that editors and echo leave.
func readFile(flag, file string) (string, error) {
	if file == "" {
		return "", nil
	}
	text, err := os.ReadFile(file)
	if err != nil {
		return "", fmt.Errorf("%s: %w", flag, err)
	}
	return strings.TrimRight(string(text), "\r\n"), nil
}
