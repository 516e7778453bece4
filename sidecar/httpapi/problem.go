package httpapi

import (
	"encoding/json"
	"errors"
	"net/http"

	"github.com/zklease/zklease/internal/lock"
)

var (
	errNoRoute     = errors.New("no such route")
	errWrongMethod = errors.New("wrong method")
	errForeign     = errors.New("foreign request")
)

// Problem is an error as RFC 9457 writes it.
type Problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
	// Code is stable, for programs.
	Code string `json:"code"`
}

var problemKinds = []struct {
	kind   error
	status int
	code   string
}{
	{lock.ErrInvalid, http.StatusBadRequest, "invalid"},
	{errForeign, http.StatusForbidden, "forbidden"},
	{lock.ErrUnknownLock, http.StatusNotFound, "unknown_lock"},
	{lock.ErrUnknownLease, http.StatusNotFound, "unknown_lease"},
	{errNoRoute, http.StatusNotFound, "unknown_route"},
	{errWrongMethod, http.StatusMethodNotAllowed, "wrong_method"},
	{lock.ErrBusy, http.StatusConflict, "busy"},
	{lock.ErrWouldDeadlock, http.StatusConflict, "would_deadlock"},
	{lock.ErrDeleted, http.StatusConflict, "lock_deleted"},
	{lock.ErrLost, http.StatusGone, "lease_lost"},
	{lock.ErrTooLarge, http.StatusRequestEntityTooLarge, "too_large"},
	{lock.ErrTooMany, http.StatusTooManyRequests, "too_many"},
}

// ProblemOf classifies an error. What is of no known kind is the store's failure.
func ProblemOf(err error) Problem {
	status, code := http.StatusServiceUnavailable, "unavailable"
	for _, known := range problemKinds {
		if errors.Is(err, known.kind) {
			status, code = known.status, known.code
			break
		}
	}
	return Problem{Type: "about:blank", Title: http.StatusText(status), Status: status, Detail: err.Error(), Code: code}
}

// WriteProblem answers a request with an error.
func WriteProblem(w http.ResponseWriter, err error) {
	problem := ProblemOf(err)
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(problem.Status)
	writeLine(w, problem)
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	writeLine(w, value)
}

// writeLine has no error to return: a caller that has gone cannot be told.
func writeLine(w http.ResponseWriter, value any) {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
}
