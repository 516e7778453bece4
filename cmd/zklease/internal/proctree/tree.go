// Package proctree runs a command so that neither it nor anything that it starts can outlive its lock.
//
// That takes two processes, since either can be killed without warning. The front is the one
// that the user started: it passes signals on, and little else. Its child, the keeper, holds
// the lock and runs the command. Whichever survives the other kills the tree, and both have
// the lock's connection open until then.
package proctree

import (
	"errors"
	"os"
	"slices"
	"syscall"
	"time"
)

// Tree is a command and all of its descendants.
type Tree struct {
	// Exited gives the command's exit code, as a shell would. Gone closes when nothing of the tree is left.
	Exited <-chan int
	Gone   <-chan struct{}

	command *os.Process
	family  family
}

// Signal sends a signal to the command alone, if it is still running.
func (t *Tree) Signal(signal syscall.Signal) { _ = t.command.Signal(signal) }

// Terminate asks every process of the tree to end, and wakes those that are stopped.
func (t *Tree) Terminate() { t.family.signal(syscall.SIGTERM, syscall.SIGCONT) }

// Kill returns when the tree is gone.
func (t *Tree) Kill() {
	// A process can fork between the listing and its death.
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		t.family.signal(syscall.SIGKILL)
		select {
		case <-t.Gone:
			return
		case <-time.After(pause):
		}
	}
}

const longestPause = 50 * time.Millisecond

func start(path string, args, env []string, ownGroup bool) (*Tree, error) {
	command, err := os.StartProcess(path, args, &os.ProcAttr{Env: env, Files: standardFiles, Sys: commandAttributes(ownGroup)})
	if err != nil {
		return nil, err
	}
	exited, gone := make(chan int, 1), make(chan struct{})
	tree := &Tree{Exited: exited, Gone: gone, command: command}
	if ownGroup {
		tree.family.group = command.Pid
	}
	go func() {
		exited <- reapUntil(command.Pid)
		reapUntil(noProcess)
		tree.family.awaitEnd()
		close(gone)
	}()
	return tree, nil
}

var standardFiles = []*os.File{os.Stdin, os.Stdout, os.Stderr}

const noProcess = 0

// reapUntil reaps children, adopted ones too, until pid has ended or none is left. It returns pid's exit code.
func reapUntil(pid int) int {
	for {
		var status syscall.WaitStatus
		switch reaped, err := syscall.Wait4(-1, &status, 0, nil); {
		case errors.Is(err, syscall.EINTR):
		case err != nil:
			return 0
		case reaped != pid:
		case status.Signaled():
			return ExitCode(status.Signal())
		default:
			return status.ExitStatus()
		}
	}
}

// ExitCode is how a shell reports a death by the signal.
func ExitCode(signal syscall.Signal) int { return 128 + int(signal) }

// process is a row of the system's process table.
type process struct {
	pid, parent, group int
	zombie             bool
}

// family selects this process's descendants.
type family struct {
	// group, unless zero, is a process group whose members belong too. It finds orphans where they cannot be adopted.
	group int
	// spared do not belong, nor do their descendants.
	spared []int
}

// living returns the members' ids, parents first.
func (f family) living() ([]int, error) {
	table, self, err := processes()
	children := map[int][]process{}
	for _, p := range table {
		if !adoptsOrphans && f.group != 0 && p.group == f.group {
			p.parent = self
		}
		children[p.parent] = append(children[p.parent], p)
	}
	var members []int
	for next := children[self]; len(next) > 0; next = next[1:] {
		p := next[0]
		if pid := localID(p.pid); pid > 0 && !slices.Contains(f.spared, pid) {
			if !p.zombie {
				members = append(members, pid)
			}
			next = append(next, children[p.pid]...)
		}
	}
	return members, err
}

// signal reports whether there was anyone to signal, or might have been.
func (f family) signal(signals ...syscall.Signal) bool {
	members, err := f.living()
	for _, pid := range members {
		for _, signal := range signals {
			// It has ended, or belongs to another user and must be waited for.
			_ = syscall.Kill(pid, signal)
		}
	}
	return len(members) > 0 || err != nil
}

// awaitEnd is called when no child is left. Where orphans are adopted, that is the end already.
func (f family) awaitEnd() {
	for !adoptsOrphans && f.signal() {
		time.Sleep(longestPause)
	}
}
