package controllers_test

import (
	"fmt"
	"os"
	"testing"

	"github.com/zklease/zklease/test/testbed/kube"
)

// stack is shared by the tests that leave ZooKeeper and the operator running. Each works in a namespace of its own.
var stack *kube.Stack

func TestMain(m *testing.M) {
	var err error
	if stack, err = kube.StartStack(kube.StackOptions{}); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	code := m.Run()
	if code != 0 {
		fmt.Fprintf(os.Stderr, "log of the shared operator:\n%s\n", stack.Operator.LogTail())
	}
	if err := stack.Close(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}
