// Command stack runs zklease on loopback, from the programs in bin/: ZooKeeper, an API server, the
// operator and two sidecars.
//
//	stack up              start it in the background, and write .local/env
//	stack down            stop it
//	stack run COMMAND...  run a command against a stack of its own, on free ports
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"syscall"

	"github.com/zklease/zklease/test/testbed"
)

func main() {
	if err := dispatch(os.Args[1:]); err != nil {
		fmt.Fprintln(os.Stderr, "stack:", err)
		os.Exit(1)
	}
}

func dispatch(args []string) error {
	root, err := testbed.Root()
	if err != nil {
		return err
	}
	if err := os.Chdir(root); err != nil {
		return err
	}
	switch {
	case len(args) == 1 && args[0] == "up":
		return up()
	case len(args) == 1 && args[0] == "down":
		return down()
	case len(args) == 1 && args[0] == "serve":
		return serve()
	case len(args) > 1 && args[0] == "run":
		return run(args[1:])
	}
	return errors.New("usage: stack up | down | run COMMAND")
}

// run gives the command the variables of .local/env, and the sidecars' addresses as SIDECAR_A and
// SIDECAR_B.
func run(command []string) (err error) {
	// Ctrl-C ends the command, and the stack is then stopped in order.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGINT)
	fmt.Println("Starting ZooKeeper, a Kubernetes API server, the operator and two sidecars...")
	stack, err := startLocalStack([2]string{})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, stack.close()) }()

	cmd := exec.Command(command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(testbed.CleanEnv(),
		"PATH="+stack.path+":"+os.Getenv("PATH"), "SIDECAR_A="+stack.sidecars[0].URL, "SIDECAR_B="+stack.sidecars[1].URL)
	for _, v := range stack.variables() {
		cmd.Env = append(cmd.Env, v.name+"="+v.value)
	}
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", command[0], err)
	}
	return nil
}
