package controllers_test

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"testing"

	"github.com/zklease/zklease/test/testbed"
	"github.com/zklease/zklease/test/testbed/kube"
)

// stack is shared by the tests that leave ZooKeeper and the operator running. Each works in a namespace of its own.
var stack *kube.Stack

var (
	metricsAddress string
	redisServer    *testbed.Redis
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so run more of them at once than there are cores.
	err := flag.Set("test.parallel", "8")
	if err == nil {
		metricsAddress, err = testbed.FreeAddr()
	}
	if err == nil {
		redisServer, err = testbed.StartRedis(testbed.RedisOptions{})
	}
	if err == nil {
		args := []string{"--metrics-listen", metricsAddress, "--redis", redisServer.Addr}
		stack, err = kube.StartStack(kube.StackOptions{OperatorArgs: func(*testbed.ZooKeeper) []string { return args }})
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if code != 0 {
		fmt.Fprintf(os.Stderr, "log of the shared operator:\n%s\n", stack.Operator.LogTail())
	}
	if err := errors.Join(stack.Close(), redisServer.Close()); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}
