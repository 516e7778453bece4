package main

import (
	"fmt"
	"time"
)

// cost measures something other than a shape's rate.
type cost struct {
	name    string
	measure func(*rig) ([]figure, error)
}

func (c cost) String() string { return c.name }

// costs run in this order. The last two leave sessions and locks behind that would weigh on the rest.
var costs = []cost{
	{"memory", sidecarMemory},
	{"start", sidecarStart},
	{"apply", applyToUsable},
	{"waiters", handOverInALongQueue},
	{"watched", rateWhileWatched},
	{"tries", tries},
	{"multi-lock", multiLock},
	{"client", goClient},
	{"run", runCommand},
	{"plugin", pluginStatus},
	{"webhook", webhook},
	{"sessions", idleSessions},
	{"many-locks", manyLocks},
}

// figure is one line of the table of costs.
type figure struct{ what, value string }

func timeWithin(what string, took, limit time.Duration) figure {
	return figure{what, judged(milliseconds(took), milliseconds(limit), took <= limit)}
}

func memoryWithin(what string, pid int, limit float64) (figure, error) {
	size, err := residentMiB(pid)
	return figure{what, judged(fmt.Sprintf("%.1f MiB", size), fmt.Sprintf("%g MiB", limit), size <= limit)}, err
}

// medianTime runs a step once untimed, and then that many times.
func medianTime(times int, step func() error) (time.Duration, error) {
	var took []time.Duration
	for range times + 1 {
		began := time.Now()
		if err := step(); err != nil {
			return 0, err
		}
		took = append(took, time.Since(began))
	}
	return median(took[1:]), nil
}

// soon polls every millisecond, since testbed.Poll's growing pauses would show in the figure.
func soon(check func() error) error {
	deadline := time.Now().Add(10 * time.Second)
	for {
		if err := check(); err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(time.Millisecond)
	}
}
