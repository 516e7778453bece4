package sidecar

import (
	"os"
	"runtime"
	"runtime/debug"
)

// TuneRuntime sets Go up for a process that is only a sidecar. GOMAXPROCS and GOGC still win.
func TuneRuntime() {
	if os.Getenv("GOMAXPROCS") == "" {
		// A request is a chain of short hops, and waking another thread for each costs more than the work.
		runtime.GOMAXPROCS(1)
	}
	if os.Getenv("GOGC") == "" {
		// There is a sidecar in every pod, so its memory counts for more than its CPU.
		debug.SetGCPercent(50)
	}
}
