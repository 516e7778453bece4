package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

// localStack is a stack with two sidecars, which stand for two pods of the namespace "default".
type localStack struct {
	*kube.Stack
	redis    *testbed.Redis
	sidecars []*testbed.Sidecar
	// path is what goes in front of PATH.
	path string
}

type variable struct{ name, value string }

// startLocalStack takes the sidecars' addresses. An empty one means a free port.
func startLocalStack(addrs [2]string) (*localStack, error) {
	for _, addr := range addrs {
		if addr == "" {
			continue
		}
		if err := testbed.CheckFree(addr); err != nil {
			return nil, fmt.Errorf("%s is taken, perhaps by the stack of another checkout: run make down there, or stop what listens on it (%w)", addr, err)
		}
	}
	bin, err := filepath.Abs("bin")
	if err != nil {
		return nil, err
	}
	tools, err := testbed.Tool("bin")
	if err != nil {
		return nil, err
	}
	redis, err := testbed.StartRedis(testbed.RedisOptions{})
	if err != nil {
		return nil, err
	}
	stack, err := kube.StartStack(kube.StackOptions{
		Bin:       bin,
		ZooKeeper: testbed.ZooKeeperOptions{Tick: 500 * time.Millisecond, Fsync: true, FullJIT: true},
		// People try Curator here before they declare its lock.
		OperatorArgs: func(*testbed.ZooKeeper) []string { return []string{"--seal-root=false", "--redis", redis.Addr} },
	})
	if err != nil {
		return nil, errors.Join(err, redis.Close())
	}
	s := &localStack{Stack: stack, redis: redis, path: bin + ":" + tools}
	for i, pod := range []string{"pod-a", "pod-b"} {
		sidecar, err := testbed.StartSidecar(s.SidecarOptions(testbed.SidecarOptions{Pod: pod, Listen: addrs[i]}))
		if err != nil {
			return nil, errors.Join(err, s.close())
		}
		s.sidecars = append(s.sidecars, sidecar)
	}
	return s, nil
}

// variables are what kubectl and one more sidecar need.
func (s *localStack) variables() []variable {
	return []variable{
		{"KUBECONFIG", s.Kubeconfig},
		{"ZKLEASE_ZOOKEEPER", s.ZooKeeper.ConnectString()},
		{"ZKLEASE_TICK_TIME", s.ZooKeeper.Tick.String()},
		{"ZKLEASE_NAMESPACE", "default"},
		{"ZKLEASE_CREDENTIALS_FILE", s.sidecars[0].CredentialsFile},
	}
}

// exports is the text of .local/env.
func (s *localStack) exports() string {
	quote := func(text string) string { return "'" + strings.ReplaceAll(text, "'", `'\''`) + "'" }
	var text strings.Builder
	fmt.Fprintf(&text, "export PATH=%s:\"$PATH\"\n", quote(s.path))
	for _, v := range s.variables() {
		fmt.Fprintf(&text, "export %s=%s\n", v.name, quote(v.value))
	}
	return text.String()
}

// processes returns what can be restarted, by name.
func (s *localStack) processes() map[string]*testbed.Process {
	all := map[string]*testbed.Process{"zookeeper": &s.ZooKeeper.Servers[0].Process, "redis": &s.redis.Process, "operator": s.Operator}
	for _, sidecar := range s.sidecars {
		all[sidecar.Pod] = &sidecar.Process
	}
	return all
}

func (s *localStack) close() error {
	var errs []error
	for _, sidecar := range s.sidecars {
		errs = append(errs, sidecar.Close())
	}
	return errors.Join(append(errs, s.Close(), s.redis.Close())...)
}
