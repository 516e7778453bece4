//go:build !linux

package testbed

import "syscall"

// DieWithParent returns the attributes of a child that shares its parent's process group, and so
// its Ctrl-C. Only Linux can do more.
func DieWithParent() *syscall.SysProcAttr { return nil }
