// Package robustness tries to break zklease's promises, with real processes and real faults.
package robustness

import (
	"errors"
	"flag"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

const (
	// shortSession is for a lease that is meant to be lost, and longSession for one that is not.
	shortSession = 5 * time.Second
	longSession  = time.Minute
)

// cluster is a stack on three ZooKeeper servers with the chart's settings, with a fault proxy on every link.
type cluster struct {
	*kube.Stack
	operatorLinks links
	redis         *testbed.Redis
	// redisLink carries every client of it.
	redisLink *testbed.Proxy
}

var (
	theCluster  *cluster
	errCluster  error
	clusterOnce sync.Once
	// clusterUsers is held for writing by a test whose faults would disturb the others.
	clusterUsers sync.RWMutex
)

func TestMain(m *testing.M) {
	// The tests mostly wait, so all of them run at once unless the command line says otherwise.
	_ = flag.Set("test.parallel", "64")
	net.DefaultResolver = names.resolver()
	code := m.Run()
	if theCluster != nil {
		if err := errors.Join(theCluster.Close(), theCluster.redis.Close()); err != nil {
			fmt.Println(err)
			code = 1
		}
	}
	os.Exit(code)
}

// sharedCluster is for a test whose faults touch only its own pods and locks.
func sharedCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	clusterUsers.RLock()
	t.Cleanup(clusterUsers.RUnlock)
	return startedCluster(t)
}

// wholeCluster is for a test that harms the ensemble or the operator. Both are mended after it.
func wholeCluster(t *testing.T) *cluster {
	t.Helper()
	t.Parallel()
	clusterUsers.Lock()
	t.Cleanup(clusterUsers.Unlock)
	c := startedCluster(t)
	t.Cleanup(func() {
		c.ZooKeeper.Heal()
		if err := errors.Join(c.ZooKeeper.Start(), c.Operator.Start()); err != nil {
			t.Error(err)
			errCluster = fmt.Errorf("the cluster could not be mended after %s", t.Name())
		}
	})
	return c
}

func startedCluster(t *testing.T) *cluster {
	t.Helper()
	clusterOnce.Do(func() {
		c := &cluster{}
		if c.redis, errCluster = testbed.StartRedis(testbed.RedisOptions{}); errCluster == nil {
			c.redisLink, errCluster = testbed.StartProxy(c.redis.Addr)
		}
		if errCluster != nil {
			return
		}
		var linkErr error
		c.Stack, errCluster = kube.StartStack(kube.StackOptions{
			ZooKeeper: testbed.ZooKeeperOptions{Bundled: true, Partitionable: true},
			OperatorArgs: func(z *testbed.ZooKeeper) []string {
				c.operatorLinks, linkErr = startLinks(z.Servers)
				return []string{"--zookeeper", c.operatorLinks.connectString(), "--session-timeout", shortSession.String(), "--redis", c.redisLink.Addr()}
			},
		})
		if errCluster = errors.Join(errCluster, linkErr); errCluster == nil {
			theCluster = c
		}
	})
	testbed.Must(t, errCluster)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("log of the operator:\n%s", theCluster.Operator.LogTail())
		}
	})
	return theCluster
}

// links are one client's proxies, one to each server that it knows.
type links []*testbed.Proxy

func startLinks(servers []*testbed.Server) (links, error) {
	var all links
	for _, server := range servers {
		proxy, err := testbed.StartProxy(server.Addr)
		if err != nil {
			return nil, err
		}
		all = append(all, proxy)
	}
	return all, nil
}

func (l links) connectString() string {
	var addrs []string
	l.each(func(p *testbed.Proxy) { addrs = append(addrs, p.Addr()) })
	return strings.Join(addrs, ",")
}

func (l links) each(do func(*testbed.Proxy)) {
	for _, proxy := range l {
		do(proxy)
	}
}

func (l links) drop() { l.each((*testbed.Proxy).Drop) }
func (l links) heal() { l.each((*testbed.Proxy).Heal) }

// pod is a sidecar whose links to ZooKeeper can fail.
type pod struct {
	*testbed.Sidecar
	links   links
	metrics testbed.API
	// released means that it runs the last release.
	released bool
}

// newPod connects a sidecar to the given servers, or else to all.
func (c *cluster) newPod(t *testing.T, session time.Duration, servers ...*testbed.Server) *pod {
	t.Helper()
	return c.newPodWith(t, testbed.SidecarOptions{SessionTimeout: session}, servers...)
}

func (c *cluster) newPodWith(t *testing.T, options testbed.SidecarOptions, servers ...*testbed.Server) *pod {
	t.Helper()
	if servers == nil {
		servers = c.ZooKeeper.Servers
	}
	l, err := startLinks(servers)
	testbed.Must(t, err)
	t.Cleanup(func() { l.each((*testbed.Proxy).Close) })
	metrics, err := testbed.FreeAddr()
	testbed.Must(t, err)
	options.ZooKeeper, options.Args = l.connectString(), append(options.Args, "--metrics-listen", metrics)
	sidecar := c.NewSidecar(t, options)
	return &pod{Sidecar: sidecar, links: l, metrics: testbed.API{URL: "http://" + metrics}}
}

// roles returns the leader and the followers.
func roles(t *testing.T, z *testbed.ZooKeeper) (leader *testbed.Server, followers []*testbed.Server) {
	t.Helper()
	leader, err := z.Leader()
	testbed.Must(t, err)
	return leader, others(z, leader)
}

func others(z *testbed.ZooKeeper, but *testbed.Server) (servers []*testbed.Server) {
	for _, server := range z.Servers {
		if server != but {
			servers = append(servers, server)
		}
	}
	return servers
}
