package testbed

import "syscall"

// DieWithParent returns the attributes of a child that the kernel kills when this process ends,
// even by a panic or a test time-out. It has a process group of its own, so that Ctrl-C reaches
// only the parent, which then stops its children in order.
func DieWithParent() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL, Setpgid: true}
}
