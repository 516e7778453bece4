package redisstore

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/zklease/zklease/internal/lock"
)

// patience is how long a silent server is waited for before the connection is made anew.
const patience = 2 * time.Second

// Client reads and tidies the locks of one server, for sidecars and the operator alike. It connects when first used.
type Client struct {
	Server lock.Redis
	redis  *redis.Client
}

// NewClient returns a client that must be closed.
func NewClient(server lock.Redis) *Client {
	// go-redis would repeat on stderr the errors that it returns.
	logging.Disable()
	options := &redis.UniversalOptions{
		Addrs: strings.Split(server.Addresses, ","), MasterName: server.Primary, DB: server.Database,
		Username: server.Username, Password: server.Password, SentinelPassword: server.SentinelPassword,
		Protocol: 2, DisableIdentity: true,
		DialTimeout: patience, ReadTimeout: patience, WriteTimeout: patience, ContextTimeoutEnabled: true,
		// A release that was repeated unnoticed would look like that of a lost lock.
		MaxRetries: -1, DialerRetries: 1,
	}
	if server.TLS {
		options.TLSConfig = &tls.Config{MinVersion: tls.VersionTLS12}
		if server.Authorities != "" {
			options.TLSConfig.RootCAs = x509.NewCertPool()
			options.TLSConfig.RootCAs.AppendCertsFromPEM([]byte(server.Authorities))
		}
	}
	// NewUniversalClient would link the Cluster client into every sidecar.
	if server.Primary != "" {
		return &Client{Server: server, redis: redis.NewFailoverClient(options.Failover())}
	}
	return &Client{Server: server, redis: redis.NewClient(options.Simple())}
}

// Close ends its connections.
func (c *Client) Close() { _ = c.redis.Close() }

func (c *Client) unavailable(err error) error {
	if err == nil {
		return nil
	}
	return lock.Errorf(lock.ErrUnavailable, "%s cannot be used: %v", c.Server, err)
}

// ErrUnsuitable is wrapped by the errors of a server that answers, but on which no lock would be safe or work.
var ErrUnsuitable = errors.New("the server is unsuitable for locks")

// Check fails with ErrUnsuitable or lock.ErrUnavailable. It asks with INFO, since hosted servers hide CONFIG.
func (c *Client) Check(ctx context.Context) error {
	info := c.redis.InfoMap(ctx)
	if err := info.Err(); err != nil {
		return c.unavailable(err)
	}
	switch policy := info.Item("Memory", "maxmemory_policy"); {
	case cmp.Or(info.Item("Server", "redis_mode"), info.Item("Server", "server_mode")) == "sentinel":
		return lock.Errorf(ErrUnsuitable, "%s is a sentinel: name its primary with --redis-primary", c.Server)
	case info.Item("Cluster", "cluster_enabled") == "1":
		return lock.Errorf(ErrUnsuitable, "%s is part of a Redis Cluster: use a standalone server or Sentinel", c.Server)
	case info.Item("Replication", "role") == "slave":
		// This passes by itself in a failover.
		return c.unavailable(errors.New("it is a replica"))
	case policy != "noeviction":
		return lock.Errorf(ErrUnsuitable, "%s has maxmemory-policy %q, so it could drop a held lock when memory runs short: set it to noeviction", c.Server, policy)
	}
	// An ACL user has no channels unless it is given some, and then no waiter would be woken.
	return c.unavailable(cmp.Or(queueScript.Load(ctx, c.redis).Err(), c.redis.Publish(ctx, wakeChannel, "").Err()))
}

// Evict removes the tickets of holders and waiters that are known to be dead, and wakes the next.
func (c *Client) Evict(ctx context.Context, def *lock.Definition, places []lock.Place) error {
	return c.remove(ctx, def, places, stepLeave)
}

func (c *Client) remove(ctx context.Context, def *lock.Definition, places []lock.Place, step string) error {
	if len(places) == 0 {
		return nil
	}
	_, err := c.redis.Pipelined(ctx, func(pipe redis.Pipeliner) error {
		pipe.ScriptLoad(ctx, queueSource)
		for _, place := range places {
			takeStep(ctx, pipe, def, place.Key, step, place.IDs[0], 0, nil)
		}
		return nil
	})
	return c.unavailable(err)
}

// barTime is twice the longest session, for which a sidecar that is cut off from ZooKeeper could take a closed lock for open.
const barTime = 2 * time.Minute

// Bar keeps newcomers out of a closed lock. On any other it lifts that bar.
func (c *Client) Bar(ctx context.Context, def *lock.Definition) error {
	if def.Closed {
		return c.unavailable(c.redis.Set(ctx, closedKey(def), "", barTime).Err())
	}
	return c.unavailable(c.redis.Del(ctx, closedKey(def)).Err())
}

// InUse returns those of the locks that have a holder or a waiter.
func (c *Client) InUse(ctx context.Context, refs []lock.Ref) ([]lock.Ref, error) {
	pipe, counts := c.redis.Pipeline(), make([]*redis.IntCmd, len(refs))
	for i, ref := range refs {
		counts[i] = pipe.Exists(ctx, ticketsKey(ref))
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return nil, c.unavailable(err)
	}
	var used []lock.Ref
	for i, ref := range refs {
		if counts[i].Val() > 0 {
			used = append(used, ref)
		}
	}
	return used, nil
}
