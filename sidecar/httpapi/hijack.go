package httpapi

import (
	"bytes"
	"context"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"runtime/debug"

	"github.com/zklease/zklease/sidecar/budget"
)

// mayLast runs the rest of a request that has been read, and that may wait or stream for long.
//
// The server keeps a large stack and three buffers for each request that it has yet to answer. So in a
// crowded sidecar the connection is taken from it, which lets half as many more fit, and is closed after the answer.
func mayLast(w http.ResponseWriter, r *http.Request, rest handler) error {
	// An HTTP/1.0 client takes no chunks, and an answer to HEAD has none.
	if !budget.Crowded(r.Context()) || !r.ProtoAtLeast(1, 1) || r.Method == http.MethodHead {
		return rest(w, r)
	}
	conn, _, err := http.NewResponseController(w).Hijack()
	if err != nil {
		return err
	}
	ctx, hungUp := context.WithCancel(budget.Detach(r.Context()))
	bare := &http.Request{Method: r.Method, Header: http.Header{"Accept": r.Header["Accept"]}}
	go func() {
		defer hungUp()
		for scrap := make([]byte, 16); ; {
			if _, err := conn.Read(scrap); err != nil {
				return
			}
		}
	}()
	go (&hijacked{conn: conn, header: http.Header{}}).serve(bare.WithContext(ctx), rest)
	return nil
}

// hijacked is an http.ResponseWriter straight onto a connection.
type hijacked struct {
	conn net.Conn
	// header is nil once it has been sent.
	header http.Header
	// unsent waits for Flush, since a write to the kernel is most of what an answer costs.
	unsent []byte
}

func (h *hijacked) serve(r *http.Request, handle handler) {
	defer h.conn.Close()
	defer func() {
		// As in the server, a panic breaks the one connection.
		if cause := recover(); cause != nil && cause != http.ErrAbortHandler { //nolint:errorlint // It is thrown bare.
			slog.Error("panic serving a request", "cause", cause, "stack", string(debug.Stack()))
		}
	}()
	if err := handle(h, r); err != nil {
		WriteProblem(h, err)
	}
	h.WriteHeader(http.StatusOK)
	h.unsent = append(h.unsent, "0\r\n\r\n"...)
	h.Flush()
}

func (h *hijacked) Header() http.Header { return h.header }

func (h *hijacked) WriteHeader(status int) {
	if h.header == nil {
		return
	}
	h.header.Set("Connection", "close")
	h.header.Set("Transfer-Encoding", "chunked")
	head := bytes.NewBuffer(fmt.Appendf(nil, "HTTP/1.1 %d %s\r\n", status, http.StatusText(status)))
	_ = h.header.Write(head) // A buffer takes every write.
	h.header, h.unsent = nil, append(head.Bytes(), "\r\n"...)
}

func (h *hijacked) Write(text []byte) (int, error) {
	h.WriteHeader(http.StatusOK)
	if len(text) > 0 {
		h.unsent = fmt.Appendf(h.unsent, "%x\r\n%s\r\n", len(text), text)
	}
	return len(text), nil
}

// Flush leaves it to the reader to find out that the caller has gone.
func (h *hijacked) Flush() {
	_, _ = h.conn.Write(h.unsent)
	h.unsent = nil
}
