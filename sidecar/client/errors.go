package client

import (
	"context"
	"errors"
	"fmt"
)

// Error is a refusal. Compare it with the values below, with [errors.Is].
type Error struct {
	// Code is the API's stable name for it, such as "busy".
	Code string `json:"code"`
	// Detail says what happened, and what to do.
	Detail string `json:"detail"`
}

func (e *Error) Error() string { return e.Detail }

// Is reports whether target has the same code.
func (e *Error) Is(target error) bool {
	other, ok := target.(*Error)
	return ok && other.Code == e.Code
}

// The refusals that a program may want to tell apart.
var (
	ErrBusy          error = &Error{"busy", "the lock is busy"}
	ErrLost          error = &Error{codeLost, "the lease was lost"}
	ErrUnknownLock   error = &Error{"unknown_lock", "no such lock is declared"}
	ErrUnknownLease  error = &Error{"unknown_lease", "the sidecar has no such lease"}
	ErrLockDeleted   error = &Error{"lock_deleted", "the lock was deleted"}
	ErrWouldDeadlock error = &Error{"would_deadlock", "the request could never be granted"}
	ErrInvalid       error = &Error{codeInvalid, "the request is invalid"}
	ErrUnavailable   error = &Error{"unavailable", "the sidecar cannot reach its store"}
)

const (
	codeLost    = "lease_lost"
	codeInvalid = "invalid"
)

// ErrNoAnswer is wrapped by the error of a call that the sidecar did not answer.
var ErrNoAnswer = errors.New("no answer from the sidecar")

// ErrReleased is the cause of a lease's context after [Lease.Release].
var ErrReleased = errors.New("the lease was released")

var errOverdue = errors.New("it may have frozen")

func (c *Client) noAnswer(cause error) error {
	return fmt.Errorf("%w at %s: %w", ErrNoAnswer, c.base, cause)
}

// unanswered explains a failed exchange, which may only be the end of ctx.
func (c *Client) unanswered(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return c.noAnswer(err)
}
