package lock

import (
	"errors"
	"fmt"
)

// The kinds of failure that callers can tell apart, with errors.Is.
var (
	ErrInvalid       = errors.New("invalid request")
	ErrUnknownLock   = errors.New("unknown lock")
	ErrUnknownLease  = errors.New("unknown lease")
	ErrBusy          = errors.New("the lock is busy")
	ErrWouldDeadlock = errors.New("the request could never be granted")
	ErrDeleted       = errors.New("the lock was deleted")
	ErrLost          = errors.New("the lease was lost")
	ErrTooLarge      = errors.New("the request is too large")
	ErrTooMany       = errors.New("the sidecar is full")
	ErrUnavailable   = errors.New("the store is out of reach")
)

// BusyError is an ErrBusy that names a holder. Pod is empty and Foreign false if it is in the caller's own pod.
type BusyError struct{ Holder Occupant }

func (e *BusyError) Error() string { return ErrBusy.Error() }
func (e *BusyError) Unwrap() error { return ErrBusy }

// Errorf returns an error of the given kind whose text is the message alone,
// because that text is shown to users as it stands.
func Errorf(kind error, format string, args ...any) error {
	return &explained{kind: kind, message: fmt.Sprintf(format, args...)}
}

type explained struct {
	kind    error
	message string
}

func (e *explained) Error() string { return e.message }
func (e *explained) Unwrap() error { return e.kind }
