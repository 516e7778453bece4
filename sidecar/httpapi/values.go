package httpapi

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/zklease/zklease/internal/lock"
)

const (
	maxPermits   = 1000
	maxTextBytes = 256
)

// normal returns a copy, as parseText does: a lease with a piece of its request's text would keep all of that in memory.
func normal(text string) string { return strings.Clone(strings.ToLower(strings.TrimSpace(text))) }

// tidyName lets through only a name that Kubernetes could hold, so that it is safe in a path and in a command.
func tidyName(ref *lock.Ref) error {
	ref.Name = normal(ref.Name)
	if ref.Name == "" {
		return errEmptyName
	}
	if !lock.IsLockName(ref.Name) {
		return lock.Errorf(lock.ErrUnknownLock, "namespace %s has no lock %.80q, and cannot have: a DistributedLock's name is letters, digits, - and dots. "+
			"For a lock on any text, kubectl apply one with spec.keyed: true, and give the text as the option key", ref.Namespace, ref.Name)
	}
	return nil
}

func parseNamespace(text string) (string, error) {
	name := normal(text)
	if !lock.IsNamespace(name) {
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

func parseTTL(text string) (time.Duration, error) {
	ttl, err := lock.ParseDuration(text)
	if err == nil && ttl < time.Millisecond {
		return 0, errors.New("give at least 1ms, or leave ttl out for a lease with no time limit")
	}
	return ttl, err
}
