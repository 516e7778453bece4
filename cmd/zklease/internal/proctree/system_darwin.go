package proctree

import (
	"os"
	"syscall"

	"golang.org/x/sys/unix"
)

// macOS gives every orphan to launchd.
const adoptsOrphans = false

func adoptOrphans() error { return nil }

func commandAttributes(ownGroup bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: ownGroup}
}

func processes() (table []process, self int, err error) {
	const zombie = 5 // SZOMB in sys/proc.h
	all, err := unix.SysctlKinfoProcSlice("kern.proc.all")
	for _, p := range all {
		table = append(table, process{pid: int(p.Proc.P_pid), parent: int(p.Eproc.Ppid), group: int(p.Eproc.Pgid), zombie: p.Proc.P_stat == zombie})
	}
	return table, os.Getpid(), err
}

func localID(pid int) int { return pid }
