package lock

import (
	"errors"
	"fmt"
	"math"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// MaxDuration is the longest wait or ttl.
const MaxDuration = 365 * 24 * time.Hour

var (
	lockName      = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$`)
	namespaceName = regexp.MustCompile(`^[a-z0-9]([-a-z0-9]*[a-z0-9])?$`)
)

// IsLockName reports whether Kubernetes could have a DistributedLock of that name.
func IsLockName(name string) bool { return len(name) <= 253 && lockName.MatchString(name) }

// IsNamespace reports whether Kubernetes could have a namespace of that name.
func IsNamespace(name string) bool { return len(name) <= 63 && namespaceName.MatchString(name) }

// ParseDuration reads a time as the API takes it: with a unit, or as a bare number of seconds.
func ParseDuration(text string) (time.Duration, error) {
	text = strings.ToLower(strings.TrimSpace(text))
	duration, err := time.ParseDuration(text)
	if seconds, notBare := strconv.ParseFloat(text, 64); notBare == nil && 0 <= seconds && seconds <= MaxDuration.Seconds() {
		duration, err = time.Duration(math.Round(seconds*float64(time.Second))), nil
	}
	if err != nil || duration < 0 || duration > MaxDuration {
		return 0, errors.New("give a time from 0 to a year, such as 500ms, 3s, 2m, 1h or a bare number of seconds")
	}
	return duration, nil
}

// EscapeKey is a key as it is stored. ASCII letters, digits, - and _ stay, and every other byte is %XX.
func EscapeKey(key string) string {
	var name strings.Builder
	for _, b := range []byte(key) {
		if 'a' <= b && b <= 'z' || 'A' <= b && b <= 'Z' || '0' <= b && b <= '9' || b == '-' || b == '_' {
			name.WriteByte(b)
		} else {
			fmt.Fprintf(&name, "%%%02X", b)
		}
	}
	return name.String()
}

// UnescapeKey undoes EscapeKey. It reports false for a name that no key has, which a foreign client may have made.
func UnescapeKey(name string) (key string, ok bool) {
	key, err := url.PathUnescape(name)
	return key, err == nil && EscapeKey(key) == name
}
