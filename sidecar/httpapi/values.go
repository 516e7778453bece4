package httpapi

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/zklease/zklease/internal/lock"
)

const (
	maxPermits   = 1000
	maxTextBytes = 256
	maxDuration  = 365 * 24 * time.Hour
)

var (
	lockName      = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
	namespaceName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)
)

// normal returns a copy, as parseText does: a lease with a piece of its request's text would keep all of that in memory.
func normal(text string) string { return strings.Clone(strings.ToLower(strings.TrimSpace(text))) }

// tidyName lets through only a name that Kubernetes could hold, so that it is safe in a path and in a command.
func tidyName(ref *lock.Ref) error {
	ref.Name = normal(ref.Name)
	if ref.Name == "" {
		return errEmptyName
	}
	if !IsLockName(ref.Name) {
		return lock.Errorf(lock.ErrUnknownLock, "namespace %s has no lock %.80q, and cannot have: a DistributedLock's name is letters, digits, - and dots. "+
			"For a lock on any text, kubectl apply one with spec.keyed: true, and give the text as the option key", ref.Namespace, ref.Name)
	}
	return nil
}

// IsLockName reports whether Kubernetes could have a DistributedLock of that name.
func IsLockName(name string) bool { return len(name) <= 253 && lockName.MatchString(name) }

// IsNamespace reports whether Kubernetes could have a namespace of that name.
func IsNamespace(name string) bool { return len(name) <= 63 && namespaceName.MatchString(name) }

func parseNamespace(text string) (string, error) {
	name := normal(text)
	if !IsNamespace(name) {
		return "", errors.New("give the name of a Kubernetes namespace")
	}
	return name, nil
}

// parseText keeps every byte: keys that differ in any are different locks.
func parseText(text string) (string, error) {
	if len(text) > maxTextBytes {
		return "", fmt.Errorf("it has %d bytes, and the limit is %d", len(text), maxTextBytes)
	}
	if !utf8.ValidString(text) {
		return "", errors.New("it is not UTF-8")
	}
	return strings.Clone(text), nil
}

func parseLabel(text string) (string, error) { return parseText(strings.TrimSpace(text)) }

// parseLeaseID drops the quotes that jq leaves without -r.
func parseLeaseID(text string) (string, error) {
	id := normal(strings.Trim(text, "\" \t\r\n"))
	if id == "" {
		return "", errors.New("give the id of a lease that you hold")
	}
	return id, nil
}

func parseMode(text string) (lock.Mode, error) {
	mode := lock.Mode(normal(text))
	if mode != lock.Read && mode != lock.Write {
		return "", errors.New("give read or write")
	}
	return mode, nil
}

func parsePermits(text string) (int, error) {
	// Some languages write every number with a point.
	permits, err := strconv.Atoi(strings.TrimSuffix(strings.TrimSpace(text), ".0"))
	if err != nil || permits < 1 || permits > maxPermits {
		return 0, fmt.Errorf("give a whole number from 1 to %d", maxPermits)
	}
	return permits, nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(text)) {
	case "true", "1", "yes", "on":
		return true, nil
	case "false", "0", "no", "off":
		return false, nil
	}
	return false, errors.New("give true or false")
}

// ParseDuration reads a time as the API takes it: with a unit, or as a bare number of seconds.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	duration, err := time.ParseDuration(text)
	if seconds, notBare := strconv.ParseFloat(text, 64); notBare == nil && 0 <= seconds && seconds <= maxDuration.Seconds() {
		duration, err = time.Duration(math.Round(seconds*float64(time.Second))), nil
	}
	if err != nil || duration < 0 || duration > maxDuration {
		return 0, errors.New("give a time from 0 to a year, such as 500ms, 3s, 2m, 1h or a bare number of seconds")
	}
	return duration, nil
}

func parseTTL(text string) (time.Duration, error) {
	ttl, err := ParseDuration(text)
	if err == nil && ttl < time.Millisecond {
		return 0, errors.New("give at least 1ms, or leave ttl out for a lease with no time limit")
	}
	return ttl, err
}
