package httpapi

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/zklease/zklease/internal/lock"
	"github.com/zklease/zklease/sidecar/lease"
)

const maxLocks = 32

// fields says which options a route takes. Each stores its value, and returns it so that a repeat can be compared.
type fields map[string]func(text string) (any, error)

func field[T comparable](target *T, parse func(string) (T, error)) func(string) (any, error) {
	return func(text string) (any, error) {
		value, err := parse(text)
		*target = value
		return value, err
	}
}

// fill refuses an option that is unknown, malformed, or given twice with different meanings.
func (f fields) fill(options []option) error {
	seen := map[string]any{}
	for _, given := range options {
		name := optionName(given.name)
		store, known := f[name]
		if !known && len(f) == 0 {
			return invalid("unknown option %.80q: this route takes none", given.name)
		}
		if !known {
			return invalid("unknown option %.80q: here you can give %s", given.name, strings.Join(slices.Sorted(maps.Keys(f)), ", "))
		}
		value, err := store(given.value)
		if err != nil {
			return invalid("option %s is %.80q: %v", name, given.value, err)
		}
		if earlier, repeated := seen[name]; repeated && earlier != value {
			return invalid("option %s is given twice, with different values: give it once", name)
		}
		seen[name] = value
	}
	return nil
}

func (f fields) read(r *http.Request) error {
	options, err := readOptions(r)
	if err != nil {
		return err
	}
	return f.fill(options)
}

func withoutOptions(handle handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := (fields{}).read(r); err != nil {
			return err
		}
		return handle(w, r)
	}
}

func (f fields) withPlace(want *lease.Want) fields {
	f["key"] = field(&want.Key, parseText)
	f["namespace"] = field(&want.Namespace, parseNamespace)
	return f
}

func (f fields) withWant(want *lease.Want) fields {
	f["mode"] = field(&want.Mode, parseMode)
	f["permits"] = field(&want.Permits, parsePermits)
	return f.withPlace(want)
}

// readRequest reads the options that all acquires take, and those of f.
func (f fields) readRequest(r *http.Request) (options lease.Options, err error) {
	options.Wait = lease.Forever
	f["wait"] = field(&options.Wait, lock.ParseDuration)
	f["ttl"] = field(&options.TTL, parseTTL)
	f["hold"] = field(&options.Hold, parseBool)
	f["owner"] = field(&options.Owner, parseLabel)
	f["container"] = field(&options.Container, parseLabel)
	f["reenter"] = field(&options.Reenter, parseLeaseID)
	if err := f.read(r); err != nil {
		return options, err
	}
	if given := r.Header["Idempotency-Key"]; given != nil {
		key, err := uuid.Parse(strings.Trim(strings.Join(given, ","), `"`))
		if err != nil {
			return options, invalid("the header Idempotency-Key is %.80q: give one UUID, new for each request and the same for its retries", given[0])
		}
		options.IdempotencyKey = key.String()
	}
	return options, nil
}

// parseWants reads the locks of a multi-lock: objects, or bare names.
func parseWants(list, namespace string) ([]lease.Want, error) {
	var items []json.RawMessage
	if err := json.Unmarshal([]byte(list), &items); err != nil || len(items) == 0 {
		return nil, invalid(`option locks must be a JSON list of at least one lock, as in {"locks":[{"name":"a"},{"name":"b","mode":"read"}]}`)
	}
	if len(items) > maxLocks {
		return nil, invalid("option locks lists %d locks, and a lease takes at most %d", len(items), maxLocks)
	}
	wants := make([]lease.Want, len(items))
	for i, item := range items {
		want := &wants[i]
		want.Namespace = namespace
		if err := readWant(item, want); err != nil {
			return nil, fmt.Errorf("locks[%d]: %w", i, err)
		}
		if slices.ContainsFunc(wants[:i], func(other lease.Want) bool { return other.Ref == want.Ref && other.Key == want.Key }) {
			return nil, invalid("option locks lists %s twice, so it would wait for itself: list it once", want.Name)
		}
	}
	return wants, nil
}

func readWant(item json.RawMessage, want *lease.Want) error {
	if json.Unmarshal(item, &want.Name) != nil {
		options, err := parseJSON(item)
		if err != nil {
			return err
		}
		if err := (fields{"name": field(&want.Name, parseLabel)}).withWant(want).fill(options); err != nil {
			return err
		}
	}
	return tidyName(&want.Ref)
}
