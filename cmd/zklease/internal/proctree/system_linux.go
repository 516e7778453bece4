package proctree

import (
	"bytes"
	"fmt"
	"os"
	"strconv"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"
)

const adoptsOrphans = true

func adoptOrphans() error { return unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0) }

// commandAttributes ends at least the command itself if the front and the keeper are killed together.
func commandAttributes(ownGroup bool) *syscall.SysProcAttr {
	return &syscall.SysProcAttr{Setpgid: ownGroup, Pdeathsig: syscall.SIGKILL}
}

// processes lists every process, and says which this one is, by the ids that /proc uses.
func processes() (table []process, self int, err error) {
	link, err := os.Readlink("/proc/self")
	if err != nil {
		return nil, 0, fmt.Errorf("/proc must be mounted, to find the processes that a command starts: %w", err)
	}
	if self, err = strconv.Atoi(link); err != nil {
		return nil, 0, err
	}
	entries, err := os.ReadDir("/proc")
	for _, entry := range entries {
		pid, notProcess := strconv.Atoi(entry.Name())
		if notProcess != nil {
			continue
		}
		// One that has just ended has no fields. The name before them may contain anything.
		stat, _ := os.ReadFile("/proc/" + entry.Name() + "/stat")
		const state, parent, threads = 0, 1, 17
		if fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:])); len(fields) > threads {
			// A process whose first thread has exited looks like a zombie while its others run.
			p := process{pid: pid, zombie: fields[state] == "Z" && fields[threads] == "1"}
			p.parent, _ = strconv.Atoi(fields[parent])
			table = append(table, p)
		}
	}
	return table, self, err
}

// localID translates an id from /proc, which can belong to an outer pid namespace. It is zero if the process has gone.
func localID(pid int) int {
	depth := len(namespaceIDs("self"))
	if depth <= 1 {
		return pid
	}
	ids := namespaceIDs(strconv.Itoa(pid))
	if len(ids) < depth {
		return 0
	}
	local, _ := strconv.Atoi(ids[depth-1])
	return local
}

func namespaceIDs(process string) []string {
	status, _ := os.ReadFile("/proc/" + process + "/status")
	_, rest, _ := strings.Cut(string(status), "\nNSpid:")
	ids, _, _ := strings.Cut(rest, "\n")
	return strings.Fields(ids)
}
