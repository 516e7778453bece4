//go:build !linux

package main

import "time"

func sleep(duration time.Duration) error {
	time.Sleep(duration)
	return nil
}
