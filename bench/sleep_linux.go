package main

import (
	"errors"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// sleep is as exact as the JVM's parkNanos. time.Sleep runs over by up to a millisecond when the
// process hears from the network meanwhile, so the peers in Go would hold for longer than Curator.
func sleep(duration time.Duration) error {
	if duration == 0 {
		return nil
	}
	fd, err := unix.TimerfdCreate(unix.CLOCK_MONOTONIC, unix.TFD_NONBLOCK|unix.TFD_CLOEXEC)
	if err != nil {
		return err
	}
	timer := os.NewFile(uintptr(fd), "timer")
	if err = unix.TimerfdSettime(fd, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(duration.Nanoseconds())}, nil); err == nil {
		_, err = timer.Read(make([]byte, 8))
	}
	return errors.Join(err, timer.Close())
}
