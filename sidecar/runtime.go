package sidecar

import (
	"os"
	"runtime"
	"runtime/debug"
)

// TuneRuntime sets Go up for a process that is only a sidecar. GOMAXPROCS, GOGC and GOMEMLIMIT still win.
func (c *Config) TuneRuntime() {
	if os.Getenv("GOMAXPROCS") == "" {
		// A request is a chain of short hops, and waking another thread for each costs more than the work.
		runtime.GOMAXPROCS(1)
	}
	if os.Getenv("GOGC") == "" {
		// There is a sidecar in every pod, so its memory counts for more than its CPU.
		debug.SetGCPercent(50)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		// The budget counts what is live. This keeps garbage from taking the rest, which the kernel needs for sockets.
		debug.SetMemoryLimit(int64(c.memoryLimit()) / 6 * 5)
	}
}
