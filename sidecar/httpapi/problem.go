package httpapi

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"github.com/zklease/zklease/internal/lock"
)

var (
	errNoRoute     = errors.New("no such route")
	errWrongMethod = errors.New("wrong method")
	errForeign     = errors.New("foreign request")
)

const problemType = "application/problem+json"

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
	w.Header().Set("Content-Type", problemType)
	if problem.Status == http.StatusTooManyRequests {
		// An idle connection takes memory too.
		w.Header().Set("Connection", "close")
	}
	w.WriteHeader(problem.Status)
	writeLine(w, problem)
}

// Refuse is WriteProblem for a connection that is about to be closed, and has made no request yet.
func Refuse(conn net.Conn, err error) {
	problem := ProblemOf(err)
	_, _ = fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nConnection: close\r\n\r\n", problem.Status, problem.Title, problemType)
	writeLine(conn, problem)
}

func writeJSON(w http.ResponseWriter, value any) {
	w.Header().Set("Content-Type", "application/json")
	writeLine(w, value)
}

// writeLine has no error to return: a caller that has gone cannot be told.
func writeLine(w io.Writer, value any) {
	encoder := json.NewEncoder(w)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value)
}
