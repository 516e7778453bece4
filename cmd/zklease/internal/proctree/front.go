package proctree

import (
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"
)

// lifelineVariable tells a process that it is a keeper, and which descriptor leads to its front.
const lifelineVariable = "ZKLEASE_LIFELINE"

// IsKeeper reports whether this process was started by [Front].
func IsKeeper() bool { return os.Getenv(lifelineVariable) != "" }

// Front runs this program again, with the same arguments, as a keeper, and returns its exit code.
func Front() (int, error) {
	signals := catchSignals()
	if err := adoptOrphans(); err != nil {
		return 0, err
	}
	// A shell that replaced itself with this program may have left children of its own.
	inherited, err := family{}.living()
	if err != nil {
		return 0, err
	}
	keeper, lifeline, err := startKeeper()
	if err != nil {
		return 0, err
	}
	defer lifeline.Close()
	go func() {
		for caught := range signals {
			// If the keeper has gone, so has the reason to tell it.
			_, _ = lifeline.Write([]byte{byte(caught.(syscall.Signal))})
		}
	}()
	code := reapUntil(keeper.Pid)
	for (family{spared: inherited}).signal(syscall.SIGKILL) {
		time.Sleep(2 * time.Millisecond)
	}
	return code, nil
}

// startKeeper leaves the keeper's end of the lifeline at its own number, so that the descriptors meant for the command keep theirs.
func startKeeper() (*os.Process, *os.File, error) {
	program, err := os.Executable()
	if err != nil {
		return nil, nil, err
	}
	ends, err := syscall.Socketpair(syscall.AF_UNIX, syscall.SOCK_STREAM, 0)
	if err != nil {
		return nil, nil, err
	}
	defer syscall.Close(ends[1])
	syscall.CloseOnExec(ends[0])
	keeper, err := os.StartProcess(program, os.Args, &os.ProcAttr{
		Env:   append(os.Environ(), fmt.Sprintf("%s=%d", lifelineVariable, ends[1])),
		Files: standardFiles,
		Sys:   &syscall.SysProcAttr{Setpgid: !hasTerminal()},
	})
	return keeper, os.NewFile(uintptr(ends[0]), "lifeline"), err
}

// hasTerminal decides the process groups. At a terminal, front, keeper and command stay one
// job, so that reading, pipelines and Ctrl-Z work as they would without them. Elsewhere each
// has its own, so that a signal to the front's group arrives once, and cannot kill the keeper.
func hasTerminal() bool {
	terminal, err := os.Open("/dev/tty")
	return err == nil && terminal.Close() == nil
}

// catchSignals leaves an ignored signal ignored, so that nohup reaches the command.
func catchSignals() <-chan os.Signal {
	caught := make(chan os.Signal, 16)
	for _, passed := range []os.Signal{
		syscall.SIGHUP, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGUSR1, syscall.SIGUSR2, syscall.SIGALRM, syscall.SIGWINCH,
	} {
		if !signal.Ignored(passed) {
			signal.Notify(caught, passed)
		}
	}
	return caught
}
