package testbed

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"time"
)

// Process is a child that can be stopped, frozen and started again. On Linux it dies with its
// parent. Its methods are safe for concurrent use.
type Process struct {
	// Command is the program and its arguments. A change applies from the next Start.
	Command []string
	// Log is the file that its output is appended to.
	Log string
	// Ready says why it does not serve yet. Nil means that it serves at once.
	Ready func() error

	mu     sync.Mutex
	child  *os.Process
	exited chan struct{}
}

// Start starts the process unless it is running, and waits until it is ready.
func (p *Process) Start() error {
	if err := p.launch(); err != nil {
		return err
	}
	return p.awaitReady()
}

func (p *Process) launch() error {
	if p.Running() {
		return nil
	}
	log, err := os.OpenFile(p.Log, os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(p.Command[0], p.Command[1:]...)
	cmd.Stdout, cmd.Stderr = log, log
	cmd.Env = CleanEnv()
	cmd.SysProcAttr = DieWithParent()
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait() // Tests end it with signals, so its status says nothing.
		close(exited)
	}()
	p.mu.Lock()
	defer p.mu.Unlock()
	p.child, p.exited = cmd.Process, exited
	return nil
}

func (p *Process) awaitReady() error {
	if p.Ready == nil {
		return nil
	}
	name := filepath.Base(p.Command[0])
	err := Poll(func() error {
		if !p.Running() {
			return nil
		}
		return p.Ready()
	})
	if err != nil {
		return fmt.Errorf("%s is not ready: %w\n%s", name, err, p.LogTail())
	}
	if !p.Running() {
		return fmt.Errorf("%s exited:\n%s", name, p.LogTail())
	}
	return nil
}

func (p *Process) current() (*os.Process, <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.child, p.exited
}

// Running reports whether the process is alive, frozen or not.
func (p *Process) Running() bool {
	child, exited := p.current()
	select {
	case <-exited:
		return false
	default:
		return child != nil
	}
}

// Pid returns the id of the process since its last Start.
func (p *Process) Pid() int {
	child, _ := p.current()
	return child.Pid
}

// Signal sends a signal, if the process is running.
func (p *Process) Signal(signal os.Signal) {
	if child, _ := p.current(); child != nil {
		_ = child.Signal(signal) // It fails only when the process has ended.
	}
}

// Freeze suspends the process, as a long pause of its machine would.
func (p *Process) Freeze() { p.Signal(syscall.SIGSTOP) }

// Thaw undoes Freeze.
func (p *Process) Thaw() { p.Signal(syscall.SIGCONT) }

// Kill ends the process with SIGKILL and waits for it.
func (p *Process) Kill() {
	p.Signal(syscall.SIGKILL)
	if child, exited := p.current(); child != nil {
		<-exited
	}
}

// Stop ends the process with SIGTERM, or with SIGKILL after ten seconds, and waits for it.
func (p *Process) Stop() {
	p.Signal(syscall.SIGTERM)
	p.Thaw()
	if child, exited := p.current(); child != nil {
		select {
		case <-exited:
		case <-time.After(10 * time.Second):
			p.Kill()
		}
	}
}

// Output returns all that the process has written, across restarts.
func (p *Process) Output() string {
	output, err := os.ReadFile(p.Log)
	if err != nil {
		return err.Error()
	}
	return string(output)
}

// LogTail returns the last lines of Output, for a failure message.
func (p *Process) LogTail() string {
	lines := strings.Split(p.Output(), "\n")
	return strings.Join(lines[max(0, len(lines)-30):], "\n")
}

// Crashes returns the first data race or panic in the output of a Go program, if there is one.
func (p *Process) Crashes() error {
	output := p.Output()
	for _, mark := range []string{"WARNING: DATA RACE", "panic: ", "panic serving", "fatal error: "} {
		if at := strings.Index(output, mark); at >= 0 {
			return fmt.Errorf("%s reported:\n%.6000s", filepath.Base(p.Command[0]), output[at:])
		}
	}
	return nil
}

// CleanEnv returns the environment without ZKLEASE_* variables, so that a child is not configured
// by a shell that has sourced .local/env.
func CleanEnv() []string {
	var env []string
	for _, entry := range os.Environ() {
		if !strings.HasPrefix(entry, "ZKLEASE_") {
			env = append(env, entry)
		}
	}
	return env
}

// WriteExecutable writes a script that can be run at once. A child forked while the file is open
// for writing would make that fail with "text file busy".
func WriteExecutable(path, text string) error {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	return os.WriteFile(path, []byte(text), 0o700)
}
